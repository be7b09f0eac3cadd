//! What one entry of the log holds: a step of time, and a batch of calls from each of some members.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Call;
use crate::cluster::MemberId;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Round {
    /// In which the leader measured `elapsed`. If the entry is of another, no time passes.
    pub term: u64,
    /// Since the leader's last round.
    pub elapsed: Duration,
    /// Microseconds since 1970, to which a term's first round raises the fences and ids.
    pub date_micros: i64,
    pub batches: Vec<Batch>,
}

/// A member has one batch under way, and sends it again until it has applied it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Batch {
    pub id: BatchId,
    /// Each [`Call`], one after another.
    pub calls: ByteBuf,
}

/// It rises with each batch of one member, across its lives too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchId {
    pub member: MemberId,
    pub life: u64,
    pub count: u64,
}

/// Says where a call that had to wait is to be answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket {
    pub batch: BatchId,
    pub place: usize,
}

impl Batch {
    /// As far as they can be read, which is equally far on every member.
    pub fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        let mut rest = &self.calls[..];
        std::iter::from_fn(move || {
            let call;
            (call, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(call)
        })
    }
}
