//! A Larder member. Every request takes one way through:
//!
//! ```text
//! bytes -> protocol module -> Op -> member -> engine -> log -> held reply -> bytes
//! ```
//!
//! A protocol module ([`nifi`], [`redis`]) only translates. Conditions, transactions and waiting
//! are written once, in [`op`] and [`member`]. All of it runs unchanged under madsim.

pub mod clock;
pub mod cluster;
pub mod connection;
mod glob;
pub mod listener;
pub mod member;
pub mod nifi;
pub mod op;
pub mod redis;
pub mod topic;

pub use member::{Member, MemberOptions, Placement};
