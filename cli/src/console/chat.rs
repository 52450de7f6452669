//! One chat, as a conversation.

use anyhow::Result;
use serde_json::{Value, json};
use whasp_inbox_core::backend::{
    Conversation, Delivery, Exchange, Filed, GroupId, Inbox, Line, Outcome, ReplyPart, Standing,
    conversation, cut,
};

use super::api::Call;

const MAX_TEXT_CHARS: usize = 4096;

pub async fn read(inbox: &Inbox, call: &Call) -> Result<Value> {
    let group = GroupId::of_chat(call.chat()?);
    let (Conversation { chat, turns, more }, state) =
        tokio::try_join!(conversation(inbox, &group, call.before), inbox.state(&group))?;
    let paused = chat
        .pause_at(inbox.now())
        .map(|it| json!({"until": it.until.to_string(), "cause": it.cause.as_str()}));
    Ok(json!({
        "chat": call.chat, "is_trial": group.is_trial(), "paused": paused, "state": state, "more": more,
        "stranded_since": chat.backlog.map(|backlog| backlog.since.to_string()),
        "turns": turns.iter().map(turn).collect::<Vec<_>>(),
    }))
}

fn turn(Exchange { filed: Filed { turn, standing }, lines, is_unanswered, is_stranded }: &Exchange) -> Value {
    let (outcome, is_dead) = (standing.outcome(), *standing == Standing::Dead);
    let error = match outcome {
        Some(Outcome::Unrecognized(why) | Outcome::Undelivered(why)) => Some(why.as_str()),
        Some(Outcome::Paused | Outcome::Folded) => None,
        _ if is_dead && turn.attempts.is_empty() => Some("damaged: its record or its turn cannot be read"),
        _ => turn.attempts.last().and_then(|attempt| attempt.error.as_deref()),
    };
    let retry = match outcome {
        Some(Outcome::Undelivered(_)) => Some("resend"),
        _ if is_dead => Some("resend"),
        _ => (*is_unanswered && !turn.may_have_sent()).then_some("afresh"),
    };
    let message = |line: &Line| json!({"text": line.text, "at": line.at.to_string(), "media": line.media, "failed": line.failed});
    let attempts =
        turn.attempts.iter().map(|attempt| json!({"at": attempt.at.to_string(), "error": attempt.error}));
    json!({
        "id": turn.id, "by": if turn.is_by_person() { "person" } else { "customer" },
        "status": if outcome.is_some() { "done" } else if is_dead { "dead" } else { "pending" },
        // What was sent from elsewhere has had no turn to have an outcome.
        "outcome": outcome.filter(|it| !turn.is_by_person() || **it != Outcome::Silent).map(Outcome::as_str),
        "handoff": turn.hands_off, "unanswered": is_unanswered, "stranded": is_stranded, "error": error,
        "events": turn.events().collect::<Vec<_>>(), "folded_in": turn.carried,
        "messages": lines.iter().map(message).collect::<Vec<_>>(),
        "reply": turn.reply.iter().map(part).collect::<Vec<_>>(),
        "attempts": attempts.collect::<Vec<_>>(),
        "retry": retry, "can_dismiss": *is_unanswered || standing.is_unanswered() && retry.is_some(),
    })
}

fn part(part: &ReplyPart) -> Value {
    let (delivery, error) = match &part.delivery {
        Delivery::Unsent => ("unsent", None),
        Delivery::Sending { .. } | Delivery::Unconfirmed => ("unconfirmed", None),
        Delivery::Sent(_) => ("sent", None),
        Delivery::Failed(error) => ("failed", Some(error)),
    };
    let at = part.sent_at().map(|at| at.to_string());
    json!({"text": cut(&part.text, MAX_TEXT_CHARS), "object": part.fields(), "delivery": delivery, "at": at, "error": error})
}
