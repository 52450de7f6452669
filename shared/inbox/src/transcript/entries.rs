//! A transcript as the entries that an agent and `chat` are given.

use super::{MAX_ENTRIES, Transcript};
use crate::handler::{By, HistoryEntry};
use crate::ids::EventId;
use crate::model::{Filed, Line, ReplyPart, Standing, StoredTurn, excerpt};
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
}

/// Something that reached the other side.
pub(super) struct Placed<'a> {
    /// Its place in time, and whether it is just behind what was written then.
    pub place: (Time, bool),
    pub turn: &'a EventId,
    /// Nothing for a message that is in no turn yet.
    pub filed: Option<&'a Filed>,
    what: What<'a>,
}

enum What<'a> {
    Line(&'a Line),
    Part(&'a ReplyPart, Time),
}

impl Placed<'_> {
    /// Whose part it is.
    fn by(&self) -> By {
        if self.filed.is_some_and(|filed| filed.turn.is_by_person()) { By::Person } else { By::Bot }
    }

    fn formed_at(&self) -> Time {
        self.filed.map_or(Time(i64::MAX), |filed| filed.turn.at)
    }

    /// Whether it is history to a turn formed at the one time, whose last message was written at the other.
    fn is_before(&self, formed_at: Time, written_at: Time) -> bool {
        match self.what {
            What::Line(line) if line.by == By::Person => line.at <= written_at,
            What::Part(_, sent_at) if self.by() == By::Person => sent_at <= written_at,
            _ => self.formed_at() < formed_at,
        }
    }

    fn entry(&self) -> HistoryEntry {
        match self.what {
            What::Line(Line { by, text, at, id, media, .. }) => HistoryEntry {
                created_at: *at,
                id: id.clone(),
                media: media.clone(),
                ..HistoryEntry::new(*by, text)
            },
            What::Part(part, created_at) => HistoryEntry {
                created_at,
                id: part.id.clone(),
                media: part.object.as_deref().map(Line::media),
                ..HistoryEntry::new(self.by(), excerpt(&part.text))
            },
        }
    }
}

fn lines(filed: &Filed) -> impl Iterator<Item = &Line> {
    filed.turn.lines().iter().filter(|line| !line.failed)
}

fn parts(filed: &Filed) -> impl Iterator<Item = (&ReplyPart, Time)> {
    filed.turn.reply.iter().filter_map(|part| Some((part, part.sent_at()?)))
}

impl Transcript {
    /// Oldest first.
    pub(super) fn placed(&self) -> Vec<Placed<'_>> {
        let mut written = Vec::with_capacity(self.turns.len());
        written.extend(self.filed().flat_map(lines).map(|line| (line.at, line.by)));
        let says = self.filed().filter(|filed| filed.turn.is_by_person()).flat_map(parts);
        written.extend(says.map(|(_, sent_at)| (sent_at, By::Person)));
        written.sort_unstable_by_key(|(at, _)| *at);

        let mut all = Vec::with_capacity(written.len() + self.turns.len() + self.waiting.len());
        for filed in self.filed() {
            let turn = &filed.turn;
            let placed = |place, what| Placed { place, turn: &turn.id, filed: Some(filed), what };
            all.extend(lines(filed).map(|line| placed((line.at, false), What::Line(line))));
            let mut place = (turn.lines().last().map_or(turn.at, |line| line.at), false);
            for (part, sent_at) in parts(filed) {
                if turn.is_by_person() {
                    all.push(placed((sent_at, false), What::Part(part, sent_at)));
                    continue;
                }
                // A reply stays right behind the messages that it answers, whatever whasp's clock says,
                // unless a person wrote next and sooner, or it was sent only in a replay.
                let later = written[written.partition_point(|(at, _)| *at <= place.0)..].iter();
                let person =
                    later.take_while(|(at, by)| *by == By::Person && *at <= sent_at).last().map(|(at, _)| at);
                let replay = turn.replayed_at.filter(|at| *at <= sent_at).map(|_| &sent_at);
                place = person.into_iter().chain(replay).map(|at| (*at, true)).fold(place, Ord::max);
                all.push(placed(place, What::Part(part, sent_at)));
            }
        }
        all.extend(self.waiting.iter().map(|it| Placed {
            place: (it.line.at, false),
            turn: &it.id,
            filed: None,
            what: What::Line(&it.line),
        }));
        all.sort_by_key(|placed| (placed.place, placed.formed_at()));
        all
    }

    /// Everything that reached the other side, oldest first.
    pub fn said(&self) -> Vec<Said> {
        let said = |placed: Placed<'_>| {
            let standing = placed.filed.map_or(Standing::Queued, |filed| filed.standing.clone());
            Said { entry: placed.entry(), turn: placed.turn.clone(), standing }
        };
        self.placed().into_iter().map(said).collect()
    }

    /// How many entries are here for the history of a turn with these times.
    pub fn entries_before(&self, formed_at: Time, written_at: Time) -> usize {
        let counts = |it: &&Placed<'_>| it.place.0 >= self.whole_since && it.is_before(formed_at, written_at);
        self.placed().iter().filter(counts).count()
    }

    /// The `history` and the `newer` of a turn whose last message was written at this time.
    pub fn around(&self, turn: &StoredTurn, written_at: Time) -> [Vec<HistoryEntry>; 2] {
        let mut others = self.placed();
        others.retain(|placed| !turn.has(placed.turn) && !turn.carried.contains(placed.turn));
        [true, false].map(|is_history| {
            let is_wanted = |placed: &&Placed<'_>| placed.is_before(turn.at, written_at) == is_history;
            let count = others.iter().filter(is_wanted).count();
            let mut entries = Vec::with_capacity(count.min(MAX_ENTRIES));
            let latest = others.iter().filter(is_wanted).skip(count.saturating_sub(MAX_ENTRIES));
            entries.extend(latest.map(Placed::entry));
            entries
        })
    }
}
