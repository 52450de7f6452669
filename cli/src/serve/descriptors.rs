//! Sharing the limit on open files, so that clients cannot take what turns need.

const MAX_CONNECTIONS: usize = 1024;
/// For the file, the runtimes, and whatever a Rust handler opens.
const OWN: usize = 64;
/// A connection to the agent, one to whasp, and a name being looked up.
const PER_TURN: usize = 3;
/// A limit that allows so many turns is not worth a warning. The usual one of 1,024 does.
const PLENTY: usize = 200;

/// How many of each there may be at once.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub connections: usize,
    pub turns: usize,
}

/// Raises the limit as far as is needed and allowed, and shares it out.
pub fn share(max_concurrency: usize) -> Shares {
    let wanted = OWN + MAX_CONNECTIONS + PER_TURN * max_concurrency;
    let limit = rlimit::increase_nofile_limit(2 * wanted as u64).map_or(wanted, |limit| limit as usize);
    let free = limit.saturating_sub(OWN);
    let turns = max_concurrency.min((free - (free / 4).min(MAX_CONNECTIONS)) / PER_TURN).max(1);
    if turns < max_concurrency.min(PLENTY) {
        tracing::warn!("the limit of {limit} open files allows {turns} turns at once; raise `ulimit -n`");
    }
    Shares { connections: free.saturating_sub(turns * PER_TURN).clamp(8, MAX_CONNECTIONS), turns }
}
