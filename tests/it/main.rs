//! The tests that need no running product. One binary, so that it links once.

mod conformance;
mod conversations;
mod events;
mod harness;
mod ingress;
mod recovery;
mod replies;
mod secrets;
mod settings;
mod signatures;
mod simulation;
mod sqlite_cache;
mod unwanted;
mod worker;
