//! A log-structured persistent map with crash-safe recovery, expiry and eviction.
//!
//! The log is the only copy of the data. An index in memory holds hash bits and log positions,
//! and no keys. `docs/format.md` describes the files.
//!
//! Most programs want [`Database`], whose writes are on disk when they return:
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("pantry");
//! use larder_engine::{Batch, Database};
//!
//! let mut pantry = Database::open(&path)?;
//! let jars = pantry.map("jars")?;
//! pantry.put(jars, "jam", "plum")?;
//!
//! // A batch costs one sync, and survives a crash whole or not at all.
//! let mut batch = Batch::new();
//! batch.put(jars, "honey", "heather").delete(jars, "jam");
//! pantry.commit(&batch)?;
//!
//! assert_eq!(pantry.get(jars, "honey")?.as_deref(), Some(&b"heather"[..]));
//! assert_eq!(pantry.get(jars, "jam")?, None);
//! pantry.close()?;
//! # Ok::<(), larder_engine::Error>(())
//! ```
//!
//! A server wants [`Store`], which never waits for the disk: it hands out each [`Flush`] and
//! [`Chore`] for the caller to run outside its lock.

#![warn(missing_docs)]

/// Whether a test has switched on one of the bugs in `planted.rs`.
#[doc(hidden)]
#[macro_export]
macro_rules! planted {
    ($bug:ident) => {{
        #[cfg(madsim)]
        let active = $crate::planted::is_active($crate::planted::Bug::$bug);
        #[cfg(not(madsim))]
        let active = $crate::is_planted(stringify!($bug));
        active
    }};
}

/// Constantly false without the feature `planted`, so the bugs are compiled out.
#[doc(hidden)]
#[inline(always)]
pub fn is_planted(bug: &str) -> bool {
    use std::sync::LazyLock;
    static NAMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("PLANTED_BUG").ok());
    cfg!(feature = "planted") && NAMED.as_deref() == Some(bug)
}

mod chores;
mod database;
pub mod disk;
mod error;
mod eviction;
mod expiry;
mod format;
mod index;
mod inspect;
mod log;
mod map;
mod options;
#[cfg(madsim)]
pub mod planted;
mod prefetch;
mod recovery;
mod replica;
#[cfg(feature = "serde")]
mod serialize;
mod store;
mod vacancy;
mod value;

pub use chores::{Chore, ChoreDone};
pub use database::{Batch, Database};
pub use error::{Damage, Error, Result};
pub use expiry::{Expiry, Lifetime, Timestamp};
pub use format::record::{KEY_BYTES_MAX, VALUE_BYTES_MAX};
pub use index::Cursor;
pub use inspect::{Inspection, LostEntry, check, salvage};
pub use log::{Flush, Flushed, Position, Span};
pub use map::{Key, Map};
pub use options::{Durability, Eviction, Geometry, MapSettings, Options};
pub use replica::{Change, Stamp};
pub use store::{Cause, Entry, Event, Found, Intent, Page, Revision, Scanned, Start, Store, Usage};
pub use vacancy::{erase, is_vacant};
pub use value::{LargeValue, SMALL_VALUE_BYTES_MAX, Value};
