//! What whasp-inbox's own stores, queues and commands are built on. A bot needs none of it, and it
//! changes from release to release.

pub use crate::catch_up::{CatchUp, Stranded};
pub use crate::chunks::{MAX_INLINE_BYTES, read_body};
pub use crate::event::{MESSAGE_RECEIVED, MESSAGE_SENT, SAY, repair_surrogates};
pub use crate::failure::AGENT_UNREACHABLE;
pub use crate::handler::Answer;
pub use crate::ids::{GroupId, digest};
pub use crate::inbox::Inbox;
pub use crate::ingress::{Ingress, MAX_BODY_BYTES, Refusal, Route, WEBHOOK_PATH, health, refuse, route};
pub use crate::local_queue::LocalQueue;
pub use crate::log::{LogFormat, init_log, init_log_with};
pub use crate::model::{
    Attempt, Chat, Delivery, Fate, Filed, Line, Outcome, Pause, PauseCause, Phase, Record, ReplyPart,
    Service, Stage, Standing, Status, StoredTurn,
};
pub use crate::monitor::{MONITOR_INTERVAL, Monitor};
pub use crate::numbers::critical_numbers;
pub use crate::operator::{
    CannotSay, Dismisser, Eraser, Observer, Person, Retriable, Retrier, Say, Stopped, Unanswered, Waiting,
    clear_dead_letters,
};
pub use crate::ports::{
    ChunkKey, Count, Document, Fault, Filter, Listed, Queue, Receiver, Row, Sender, Store, Unsent, Version,
    Write,
};
pub use crate::read::{
    Conversation, Exchange, Summary, conversation, past_turn, summarize, whole_transcript,
};
pub use crate::reply::{MAX_PART_UNITS, split};
pub use crate::resume::resume;
pub use crate::rules::{LeftAlone, Verdict};
pub use crate::signature::{BadSecret, Claim, ID_HEADER, Keys, SIGNATURE_HEADER, TIMESTAMP_HEADER, Unsigned};
pub use crate::stored::FORMAT;
pub use crate::text::{cut, printable};
pub use crate::ticket::{Issuer, Received, Ticket};
pub use crate::time::{Clock, SystemClock};
pub use crate::transcript::Said;
pub use crate::unwanted::Unwanted;
pub use crate::worker::{Capacity, Slot, Worker};
