//! A Larder member. Every request takes one way through:
//!
//! ```text
//! bytes -> protocol module -> Op -> primary -> engine -> log and copies -> held reply -> bytes
//! ```
//!
//! A protocol module ([`nifi`], [`redis`], [`hazelcast`]) only translates. Conditions, transactions and waiting
//! are written once, in [`op`] and [`member`]. So are `replication` and `forwarding`, which rest
//! on what the members agree in [`cluster`]. All of it runs unchanged under madsim.

#[macro_use]
extern crate larder_engine;

pub mod clock;
pub mod cluster;
pub mod connection;
pub mod cp;
#[cfg(madsim)]
pub mod disk_delay;
pub mod event;
mod forwarding;
mod glob;
pub mod hazelcast;
pub mod listener;
pub mod mailbox;
pub mod member;
mod names;
pub mod nifi;
pub mod op;
mod pattern;
pub mod redis;
mod replication;
pub mod topic;

pub use member::{Member, MemberError, MemberOptions};
pub use names::Placement;
pub use replication::{CopyReport, Needs};

/// What members send each other and keep of their own, as postcard.
fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every length is known")
}
