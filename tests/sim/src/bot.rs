//! The handler.

use std::sync::Arc;

use tokio::time::sleep;
use whasp_inbox_core::backend::Answer;
use whasp_inbox_core::{Failure, Handler, Reply, Turn};

use crate::link::Process;
use crate::oracle::Running;
use crate::world::{Down, MINUTE, SECOND, chance, one_of, up_to};

/// How the bot treats a turn that an event leads, for as long as it storms.
#[derive(Clone, Copy, Debug)]
pub enum Temper {
    Sound,
    Flaky,
    Poison,
    Killer,
}

impl Temper {
    pub fn random() -> Self {
        if chance(0.6) {
            Self::Sound
        } else {
            one_of(&[Self::Flaky, Self::Flaky, Self::Poison, Self::Killer])
        }
    }
}

/// What an answer says besides its words.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meant {
    pub is_draft: bool,
    pub hands_off: bool,
    pub sets_state: bool,
}

pub struct Bot(pub Arc<Process>);

impl Handler for Bot {
    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        self.answer(turn).await.map(Reply::from)
    }

    fn wants(&self, _: &str) -> bool {
        self.0.world.wants_all
    }

    async fn answer(&self, turn: Turn) -> Result<Answer, Failure> {
        let (process, world) = (&self.0, &self.0.world);
        let (_running, temper) = Running::start(world, &turn);
        sleep(up_to(SECOND * one_of(&[0, 1, 20]))).await;
        match world.down() {
            Some(Down::Agent) => return Err(Failure::unavailable("down")),
            Some(Down::Model) => return Err(Failure::retry("500")),
            _ => {}
        }
        let fails = match temper {
            _ if !world.is_rough() => false,
            Temper::Sound => false,
            Temper::Flaky => chance(0.6),
            Temper::Poison => true,
            Temper::Killer => process.crash().await,
        };
        if fails {
            return match fastrand::u8(..12) {
                0 => std::future::pending().await,
                1 => std::panic::resume_unwind(Box::new("a panic, without the hook's noise")),
                2 => process.crash().await,
                3 => Err(Failure::give_up("for good")),
                4 => Err(Failure::retry_after(up_to(MINUTE * 20), "later")),
                _ => Err(Failure::retry("again")),
            };
        }
        // Like a model, it never gives the same answer twice. It answers any type of event.
        let wording = fastrand::u32(..);
        let parts = (0..one_of(&[0, 1, 1, 1, 3])).map(|part| format!("{}|{part}|{wording}", turn.id));
        let parts: Vec<_> = parts.collect();
        let meant = Meant {
            is_draft: chance(0.5),
            hands_off: world.is_rough() && chance(0.04),
            // The oracle knows an answer by its words.
            sets_state: !parts.is_empty() && chance(0.5),
        };
        let mut reply = Reply(parts);
        reply = if meant.is_draft { reply.draft() } else { reply };
        reply = if meant.hands_off { reply.handoff() } else { reply };
        reply = if meant.sets_state { reply.state(wording.to_string().into()) } else { reply };
        world.oracle.lock().meant(&turn.id, wording.to_string(), meant);
        Ok(match fastrand::u8(..20) {
            0 if !world.is_gentle => Answer::NoAgent,
            1 => Answer::Unrecognized("OK".into()),
            _ => Answer::Reply(reply),
        })
    }
}
