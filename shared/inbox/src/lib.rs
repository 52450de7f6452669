//! The rules of whasp-inbox, with no knowledge of AWS or SQL.
//!
//! A bot author needs only [`Handler`], [`Turn`], [`Reply`](struct@Reply) and [`Failure`]:
//!
//! ```
//! use whasp_inbox_core::{Failure, Reply, Turn};
//!
//! async fn echo(turn: Turn) -> Result<Reply, Failure> {
//!     Ok(Reply::text(format!("You said: {}", turn.text)))
//! }
//!
//! # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
//! let reply = echo(Turn::example(["hi"])).await.unwrap();
//! assert_eq!(reply, Reply::text("You said: hi"));
//! # });
//! ```
//!
//! To follow an event, read `Ingress::accept` for the delivery and `rules::decide` for its ticket.

pub mod backend;
mod cached;
mod catch_up;
mod chunks;
mod commit;
mod event;
mod failure;
mod handler;
mod ids;
mod inbox;
mod ingress;
mod local_queue;
mod log;
mod model;
mod monitor;
mod numbers;
mod operator;
mod ports;
mod read;
mod reply;
mod resume;
mod rules;
pub mod settings;
mod signature;
mod stored;
mod text;
mod ticket;
mod time;
mod transcript;
mod unwanted;
mod worker;

pub use event::{Event, Message, Number, Payload, Reaction};
pub use failure::{Failure, Next};
pub use handler::{By, Handler, HistoryEntry, Speaker, Turn};
pub use ids::EventId;
pub use model::ReplyPart;
pub use reply::Reply;
pub use settings::Settings;
pub use time::Time;
