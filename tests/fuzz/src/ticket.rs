//! A queue message is a ticket that survives a round trip, or an error.
#![no_main]

use whasp_inbox_core::backend::Ticket;

libfuzzer_sys::fuzz_target!(|body: &str| {
    if let Ok(ticket) = Ticket::decode(body) {
        assert_eq!(Ticket::decode(&ticket.encode()).unwrap(), ticket);
    }
});
