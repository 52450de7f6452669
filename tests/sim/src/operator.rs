//! The operator's commands.

use std::sync::Arc;

use tokio::time::{Instant, sleep};
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{
    Dismisser, Eraser, GroupId, LeftAlone, Retriable, Retrier, Stopped, clear_dead_letters,
};

use crate::link::Process;
use crate::oracle;
use crate::world::{MINUTE, SECOND, World};

/// Says whether it ran to its end.
pub async fn retry(world: &Arc<World>, which: Retriable) -> bool {
    let process = Process::new(world, &world.dead_letters, false);
    let inbox = process.inbox();
    let observer = &|_: &EventId, result| {
        if result == Err(LeftAlone::Overtaken) {
            world.oracle.lock().count("turns left overtaken");
        }
    };
    let command = async {
        Retrier { inbox: &inbox, timing: world.timing, dry_run: false, observer }.run(which).await.ok()?;
        clear_dead_letters(&inbox, &*process).await.ok()
    };
    process.live(MINUTE * 60, command).await.flatten().is_some()
}

pub async fn dismiss(world: &Arc<World>, id: EventId) {
    let process = Process::new(world, &world.dead_letters, false);
    world.oracle.lock().dismissing(&id);
    let dismisser = Dismisser { inbox: &process.inbox(), timing: world.timing, observer: &|_, _| {} };
    process.live(MINUTE * 60, dismisser.named(&[id])).await;
}

pub fn redrive(world: &World) {
    for ticket in world.dead_letters.redrive_to(&world.queue) {
        world.oracle.lock().replay_ordered(&ticket.id, false);
    }
}

/// `erase --chat`, or `erase ID`, run again until it succeeds, as its error says to.
pub async fn erase(world: &Arc<World>, chat: &str, id: Option<EventId>) {
    let began = Instant::now();
    world.oracle.lock().erasing(chat);
    loop {
        let process = Process::new(world, &world.dead_letters, false);
        let eraser = Eraser { inbox: &process.inbox(), timing: world.timing, progress: &|_| {} };
        let command = async {
            match &id {
                Some(id) => eraser.named(std::slice::from_ref(id)).await,
                None => Ok(eraser.chat(&GroupId::of_chat(chat)).await?),
            }
        };
        match process.live(MINUTE * 60, command).await {
            Some(Ok(())) => return oracle::check_erased(world, chat, id.as_ref(), began),
            Some(Err(Stopped::Unknown(_))) => return,
            _ => sleep(SECOND * 20).await,
        }
    }
}
