//! Closing a turn that nobody is going to answer.

use super::{Observer, Stopped, named};
use crate::commit::change;
use crate::ids::EventId;
use crate::inbox::Inbox;
use crate::read;
use crate::rules::{Context, LeftAlone, orders};
use crate::settings::Timing;

/// `dismiss`.
pub struct Dismisser<'a> {
    /// The back end.
    pub inbox: &'a Inbox,
    /// The worker's settings.
    pub timing: Timing,
    /// See [`Observer`].
    pub observer: Observer<'a>,
}

impl Dismisser<'_> {
    /// Dismisses the turns of these events.
    pub async fn named(&self, ids: &[EventId]) -> Result<(), Stopped> {
        let Self { inbox, timing, observer } = *self;
        for record in named(inbox, ids).await? {
            change(inbox, &record, timing, orders::bury).await?;
            let result =
                match change(inbox, &record, timing, |state, cx| orders::dismiss(state, cx).ok()).await? {
                    Some(events) => Ok(events),
                    None => {
                        let why = orders::dismiss(
                            &read::state_of(inbox, &record).await?,
                            &Context::new(inbox.now(), timing),
                        );
                        Err(why.err().unwrap_or(LeftAlone::Pending))
                    }
                };
            observer(record.turn().unwrap_or(&record.id), result);
        }
        Ok(())
    }
}
