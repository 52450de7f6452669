//! A bound on the memory that running turns hold between them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A turn holds its text as JSON, as a message's text, joined, and twice in the agent's request.
const COPIES: usize = 5;
const BUDGET: usize = 96 << 20;
/// Turns larger than this may fill only half of the budget, so they keep no ordinary one waiting.
const LARGE: usize = 1 << 20;

/// The bytes that running turns have reserved.
#[derive(Debug, Default)]
pub struct Memory(AtomicUsize);

/// A turn's share, until this is dropped.
pub(crate) struct Reservation<'a>(&'a Memory, usize);

impl Memory {
    /// Reserves room for a turn whose events have this much JSON. One that is alone always fits.
    pub(crate) fn reserve(&self, json_bytes: usize) -> Option<Reservation<'_>> {
        let bytes = json_bytes * COPIES;
        let fits = |used: usize| match bytes {
            ..LARGE => used + bytes <= BUDGET,
            _ => used + bytes <= BUDGET / 2 || used <= BUDGET / 8,
        };
        self.0.try_update(Relaxed, Relaxed, |used| fits(used).then_some(used + bytes)).ok()?;
        Some(Reservation(self, bytes))
    }

    /// Whether it is more than the large turns' share that has run out.
    pub(crate) fn is_crowded(&self) -> bool {
        self.0.load(Relaxed) > BUDGET - LARGE
    }
}

impl Reservation<'_> {
    /// The same, with room for this much history and state, which are held as text and in the request.
    pub(crate) fn with_more(mut self, text_bytes: usize) -> Option<Self> {
        let bytes = 2 * text_bytes;
        let fits = |used: usize| used + bytes <= BUDGET || used == self.1;
        self.0.0.try_update(Relaxed, Relaxed, |used| fits(used).then_some(used + bytes)).ok()?;
        self.1 += bytes;
        Some(self)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_stop_at_the_budget_and_only_ordinary_ones_can_use_it_up() {
        let memory = Memory::default();
        let fill = |json_bytes| std::iter::from_fn(|| memory.reserve(json_bytes)).collect::<Vec<_>>();
        let large = fill(4 << 20);
        assert_eq!((large.len(), memory.is_crowded()), (2, false));
        let ordinary = fill(100 << 10);
        assert_eq!((ordinary.len(), memory.is_crowded()), (114, true));
        drop((large, ordinary));
        assert_eq!(fill(100 << 10).len(), 196);
    }
}
