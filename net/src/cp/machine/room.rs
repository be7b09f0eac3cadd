//! The bound on what the objects take together, since every member holds them all in memory and a
//! snapshot is made in one piece.

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use super::Machine;
use crate::cp::call::TOTAL_BYTES_MAX;
use crate::cp::{Call, CounterCall, Kind, LatchCall, ReferenceCall, SemaphoreCall};

/// Weighing visits everything, so it is done only after calls of this share of the bound.
const WEIGHINGS_TO_FILL: usize = 32;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Room {
    is_full: bool,
    unweighed_bytes: usize,
}

impl Machine {
    /// Locks and sessions are always let in: they pass, and must not stop for others' data.
    pub(super) fn has_room_for(&mut self, call: &Call) -> bool {
        if !self.room.is_full {
            return true;
        }
        let (grows, may_shrink) = match *call {
            Call::Counter(_, CounterCall::Get)
            | Call::Semaphore(_, SemaphoreCall::Available)
            | Call::Latch(_, LatchCall::Count | LatchCall::Round)
            | Call::Lock(..) => (false, false),
            Call::Reference(name, call) => {
                let (ReferenceCall::Set(new)
                | ReferenceCall::GetAndSet(new)
                | ReferenceCall::CompareAndSet { new, .. }) = call
                else {
                    return true;
                };
                let (old, new) = (
                    self.references.get(name).map(|it| it.len()),
                    new.map(|it| it.len()),
                );
                (new > old, new < old)
            }
            _ => {
                let is_new = call
                    .object()
                    .is_some_and(|(kind, name)| !self.has(kind, name));
                (is_new, !is_new && matches!(call, Call::Destroy(..)))
            }
        };
        if may_shrink {
            self.room.unweighed_bytes = TOTAL_BYTES_MAX;
        }
        !grows
    }

    /// After a batch of this size.
    pub(super) fn weigh_if_due(&mut self, bytes: usize) {
        self.room.unweighed_bytes += bytes;
        if self.room.unweighed_bytes >= TOTAL_BYTES_MAX / WEIGHINGS_TO_FILL {
            let cells = (&self.counters, &self.references);
            let lasting = (cells, &self.semaphores, &self.latches, &self.destroyed);
            let bytes = postcard::serialize_with_flavor(&lasting, Size::default());
            self.room = Room {
                is_full: bytes.is_ok_and(|bytes: usize| bytes > TOTAL_BYTES_MAX),
                unweighed_bytes: 0,
            };
        }
    }

    fn has(&self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::Counter => self.counters.contains_key(name),
            Kind::Reference => self.references.contains_key(name),
            Kind::Lock => self.locks.contains_key(name),
            Kind::Semaphore => self.semaphores.contains_key(name),
            Kind::Latch => self.latches.contains_key(name),
        }
    }
}
