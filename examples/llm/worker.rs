//! The same bot as the worker function on AWS.

mod bot;

fn main() -> std::process::ExitCode {
    whasp_inbox::run_worker(bot::Bot::new)
}
