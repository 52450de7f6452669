//! A transcript as the entries that an agent and `chat` are given.

use super::{MAX_ENTRIES, Transcript};
use crate::handler::{By, HistoryEntry};
use crate::ids::EventId;
use crate::model::{Filed, Line, Standing, StoredTurn, excerpt};
use crate::time::Time;

/// An entry, and the turn that it belongs to.
#[derive(Clone, Debug)]
pub struct Said {
    /// The entry.
    pub entry: HistoryEntry,
    /// The turn's id, or the event's if it is in no turn yet.
    pub turn: EventId,
    /// Where that turn stands.
    pub standing: Standing,
    /// When that turn was formed.
    formed_at: Time,
}

pub(super) fn count(filed: &Filed) -> usize {
    let lines = filed.turn.lines().iter().filter(|line| !line.failed);
    lines.count() + filed.turn.reply.iter().filter(|part| part.sent_at().is_some()).count()
}

fn entry(line: &Line) -> HistoryEntry {
    let (created_at, id, media) = (line.at, line.id.clone(), line.media.clone());
    HistoryEntry { created_at, id, media, ..HistoryEntry::new(line.by, &line.text) }
}

impl Transcript {
    /// Everything that reached the other side, oldest first.
    pub fn said(&self) -> Vec<Said> {
        let lines = || self.turns.iter().flat_map(|filed| filed.turn.lines()).filter(|line| !line.failed);
        let mut by_persons: Vec<_> =
            lines().filter(|line| line.by == By::Person).map(|line| line.at).collect();
        by_persons.sort_unstable();

        let mut placed = Vec::new();
        for Filed { turn, standing } in &self.turns {
            let said =
                |entry| Said { entry, turn: turn.id.clone(), standing: standing.clone(), formed_at: turn.at };
            let lines = turn.lines().iter().filter(|line| !line.failed);
            placed.extend(lines.map(|line| ((line.at, false), said(entry(line)))));
            let mut place = (turn.lines().last().map_or(turn.at, |line| line.at), false);
            for (part, sent_at) in turn.reply.iter().filter_map(|part| Some((part, part.sent_at()?))) {
                // A reply stays right behind the messages that it answers, whatever whasp's clock says,
                // unless a person wrote in between or it was sent only in a replay.
                let person = by_persons[..by_persons.partition_point(|at| *at <= sent_at)].last();
                let replay = turn.replayed_at.filter(|at| *at <= sent_at).map(|_| &sent_at);
                place = person.into_iter().chain(replay).map(|at| (*at, true)).fold(place, Ord::max);
                let reply = HistoryEntry::new(By::Bot, excerpt(&part.text));
                placed
                    .push((place, said(HistoryEntry { created_at: sent_at, id: part.id.clone(), ..reply })));
            }
        }
        placed.extend(self.waiting.iter().map(|(id, line)| {
            let formed_at = Time(i64::MAX);
            (
                (line.at, false),
                Said { entry: entry(line), turn: id.clone(), standing: Standing::Queued, formed_at },
            )
        }));
        placed.sort_by_key(|(place, said)| (*place, said.formed_at));
        placed.into_iter().map(|(_, said)| said).collect()
    }

    /// The `history` and the `newer` of a turn whose last message was written at this time.
    pub fn around(&self, turn: &StoredTurn, written_at: Time) -> [Vec<HistoryEntry>; 2] {
        let others = self.said().into_iter().filter(|said| !turn.has(&said.turn));
        let (history, newer): (Vec<_>, Vec<_>) = others.partition(|said| match said.entry.by {
            By::Person => said.entry.created_at <= written_at,
            By::Customer | By::Bot => said.formed_at < turn.at,
        });
        [history, newer].map(|all| {
            let surplus = all.len().saturating_sub(MAX_ENTRIES);
            all.into_iter().skip(surplus).map(|said| said.entry).collect()
        })
    }
}
