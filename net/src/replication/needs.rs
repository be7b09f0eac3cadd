//! What must be safe before a reply may be sent.

use larder_engine::Position;
use tokio::time::Instant;

use crate::cluster::Epoch;

#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// Of this member's own log.
    pub log: Position,
    /// Empty on a lone member, and for reads of settled data.
    pub(crate) copies: Vec<Need>,
    /// When the requests began to wait, if that was before anyone waited for their safety.
    pub(crate) since: Option<Instant>,
    /// They waited in vain for a primary, and so have the requests that were sent along with them.
    pub(crate) is_overdue: bool,
}

/// A partition's changes up to a position of our log, on all of its in-sync copies.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    pub partition: u16,
    pub epoch: Epoch,
    pub through: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Safety {
    Safe,
    Pending,
    /// Another member leads now, and may or may not have kept the changes.
    Unknown,
}

impl Needs {
    pub(crate) fn add(&mut self, need: Need) {
        match self.copies.last_mut() {
            Some(last) if (last.partition, last.epoch) == (need.partition, need.epoch) => {
                last.through = last.through.max(need.through);
            }
            _ => self.copies.push(need),
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.log = self.log.max(other.log);
        self.copies.extend(other.copies);
    }
}
