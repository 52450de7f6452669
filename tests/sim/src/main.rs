//! `whasp-inbox-sim COUNT [FIRST]` runs that many seeds, and fails at the first broken promise.
//! A run of one seed prints all that happens.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut numbers =
        std::env::args().skip(1).map(|number| number.parse::<u64>().expect("COUNT and FIRST are numbers"));
    let (count, first) = (numbers.next().unwrap_or(1000), numbers.next().unwrap_or(0));
    whasp_inbox_sim::TRACE.store(count == 1, std::sync::atomic::Ordering::Relaxed);
    match whasp_inbox_sim::run_seeds(first..first + count) {
        Ok(totals) => {
            totals.iter().for_each(|(what, times)| println!("{times:12} {what}"));
            println!("{count} seeds kept every promise");
            ExitCode::SUCCESS
        }
        Err(broken) => {
            println!("{broken}");
            ExitCode::FAILURE
        }
    }
}
