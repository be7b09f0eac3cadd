//! A Larder member inside your own program, alone or as part of a cluster.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), larder::Error> {
//! use larder::{Config, Larder};
//!
//! let larder = Larder::start(Config::in_memory()).await?;
//! larder.map("jars")?.put("jam", "plum").await?;
//!
//! let door = larder.lock("cellar").lock().await?;
//! let ticket = larder.counter("tickets").increment_and_get().await?;
//! door.unlock().await?;
//!
//! assert_eq!(ticket, 1);
//! larder.stop().await
//! # }
//! ```
//!
//! The member runs on threads of its own, and its calls must be awaited on a tokio runtime that
//! has timers. `docs/embedding.md` says more.

#![warn(missing_docs)]

mod admin;
mod client;
#[doc(hidden)]
pub mod command;
mod cp;
mod discovery;
mod embed;
mod membership;
mod offline;
mod port;
mod recover;
mod remote;
mod serve;
mod settings;
mod start;
mod status;
mod text;

pub use embed::{
    Config, Counter, Error, Larder, Latch, Lock, LockGuard, Map, Permits, Reference, Semaphore,
    Subscription, Topic,
};
