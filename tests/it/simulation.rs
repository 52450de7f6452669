//! A short run of the simulation. `make sim` runs many more seeds.

use whasp_inbox_sim::{run, run_seeds};

#[test]
fn a_seed_always_gives_the_same_simulation() {
    for seed in 0..10 {
        assert_eq!(run(seed), run(seed));
    }
    assert_ne!(run(1), run(2));
}

#[test]
fn every_promise_is_kept_and_every_kind_of_fault_happens() {
    run_seeds(0..2000).unwrap_or_else(|broken| panic!("{broken}"));
}
