//! The operator's commands.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{
    Dismisser, Eraser, GroupId, LeftAlone, Person, Retriable, Retrier, Stopped, clear_dead_letters, digest,
};

use crate::link::Process;
use crate::oracle;
use crate::whasp::{Delivery, SAY};
use crate::world::{MINUTE, SECOND, World, chance};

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

/// `pause` for this long, or else `resume`. Says whether it ran to its end.
pub async fn pause_or_resume(world: &Arc<World>, chat: &str, length: Option<Duration>) -> bool {
    let (process, group, began) =
        (Process::new(world, &world.dead_letters, false), GroupId::of_chat(chat), Instant::now());
    let person = Person { inbox: &process.inbox(), timing: world.timing };
    world.oracle.lock().steering(chat);
    let command = async {
        match length {
            Some(_) => person.pause(&group, length).await.is_ok(),
            None => person.resume(&group).await.is_ok(),
        }
    };
    let is_done = process.live(MINUTE * 60, command).await == Some(true);
    world.oracle.lock().steered(chat, began, length.filter(|_| is_done));
    is_done
}

/// `say` with a key, run until it succeeds, and sometimes once more.
pub async fn say(world: &Arc<World>, chat: &str) {
    let key = world.oracle.lock().next_number().to_string();
    // The oracle knows a message by the id in its text, so this has to be known beforehand.
    let id = EventId::new(format!("say_{}", &digest(serde_json::json!([chat, key]).to_string())[..24]));
    let message = Delivery { text: format!("{id}|0|say"), id, ..Delivery::new(world, SAY, Some(chat)) };
    world.oracle.lock().made(&message);
    world.oracle.lock().offered(&message.id);
    loop {
        let process = Process::new(world, &world.dead_letters, false);
        let person = Person { inbox: &process.inbox(), timing: world.timing };
        if let Some(Ok(_)) = process.live(MINUTE * 60, person.say(chat, &message.text, Some(&key))).await {
            world.oracle.lock().count("says");
            if chance(0.7) {
                return;
            }
        }
        sleep(SECOND * 20).await;
    }
}
