//! Which ops this member may carry out now, and what their replies must then wait for.

use std::time::Duration;

use larder_engine::{Position, Store};

use super::needs::Need;
use super::{Context, Needs, Replication, Slot, WINDOW_BYTES};
use crate::cluster::{Epoch, MemberId};
use crate::op::{Demand, Op, Reach, Refusal};
use crate::topic::Message;

/// Stands for one hold of the member's lock. It must be [closed](Gate::close).
pub struct Gate<'a> {
    replication: &'a mut Replication,
    now: Duration,
    /// Not yet in the streams.
    admitted_bytes: u64,
    messages: Vec<Message>,
}

/// Why an op cannot pass.
pub enum Closed {
    /// We do not serve its partition, or not at the moment.
    Elsewhere,
    /// The copies must catch up first.
    Busy,
    Refused(Refusal),
}

impl Replication {
    pub fn gate(&mut self, now: Duration) -> Gate<'_> {
        Gate {
            replication: self,
            now,
            admitted_bytes: 0,
            messages: Vec::new(),
        }
    }
}

impl Gate<'_> {
    /// Lets one op pass, or one group.
    #[inline]
    pub fn admit(&mut self, ops: &[Op], store: &Store) -> Result<(), Closed> {
        let Reach::One(partition) = Reach::of(ops) else {
            return Err(Closed::Elsewhere);
        };
        self.enter(partition).ok_or(Closed::Elsewhere)?;
        match Demand::of(ops) {
            Demand::Nothing => Ok(()),
            _ if planted!(UnboundedStream) => Ok(()),
            Demand::Write(bytes) => {
                let rewritten = ops.iter().filter_map(Op::rewritten_key);
                let stored: u64 = rewritten.map(|key| store.record_bytes(key)).sum();
                self.make_room(partition, Demand::Write(bytes + stored))
            }
            demand => self.make_room(partition, demand),
        }
    }

    /// Returns the partition's epoch, if we serve it.
    #[inline]
    pub fn enter(&mut self, partition: u16) -> Option<Epoch> {
        let replication = &mut *self.replication;
        let slot = replication.slots.get(usize::from(partition))?;
        if replication.touched.last() != Some(&partition) {
            let lead = slot.lead()?;
            if !lead.is_open || !lead.holds_leases(&replication.streams, self.now) {
                return None;
            }
            replication.touched.push(partition);
        }
        Some(slot.epoch)
    }

    /// Whether our copy was whole when we last heard.
    pub fn has_copy(&self, partition: u16) -> bool {
        let Replication { table, me, .. } = &*self.replication;
        table.partitions[usize::from(partition)]
            .in_sync
            .contains(me)
    }

    /// Whether a partition that has been entered may have lost receipts.
    pub fn may_have_forgotten(&self, partition: u16) -> bool {
        let lead = self.replication.slots[usize::from(partition)].lead();
        lead.is_some_and(|lead| lead.began_in_doubt)
    }

    /// This member, and the epoch in which it leads a partition that has been entered.
    pub fn keeper(&self, partition: u16) -> (MemberId, Epoch) {
        let slot = &self.replication.slots[usize::from(partition)];
        (self.replication.me, slot.epoch)
    }

    pub fn announce(&mut self, message: Message) {
        self.messages.push(message);
    }

    pub fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Streams what the ops did, and adds what a reply that saw our log up to `observed` needs.
    pub fn close(self, observed: Position, needs: &mut Needs, context: &mut Context) {
        let replication = self.replication;
        replication.stream_changes(context);
        for partition in replication.touched.drain(..) {
            let slot = &mut replication.slots[usize::from(partition)];
            let epoch = slot.epoch;
            let lead = slot.lead_mut().expect("it was entered");
            let through = observed.min(lead.last_write);
            if through > lead.safe(&replication.streams) && !planted!(ReplyBeforeCopies) {
                needs.add(Need {
                    partition,
                    epoch,
                    through,
                });
            }
        }
        for message in self.messages {
            let epoch = replication.slots[0].epoch;
            replication.announcements.add(message, epoch, needs.clone());
        }
    }

    fn make_room(&mut self, partition: u16, demand: Demand) -> Result<(), Closed> {
        let Replication {
            slots,
            streams,
            announcements,
            ..
        } = &mut *self.replication;
        if let Demand::Message = demand
            && (announcements.bytes() > WINDOW_BYTES || streams.iter().any(|it| it.is_backed_up()))
        {
            return Err(Closed::Busy);
        }
        let lead = Slot::lead(&slots[usize::from(partition)]).expect("it was entered");
        for copy in lead.copies.iter().filter(|copy| copy.is_attached()) {
            let stream = streams.get_mut(copy.member);
            let stream = stream.expect("an attached copy has a stream");
            match demand {
                Demand::Write(bytes) if !stream.has_room_for(self.admitted_bytes, bytes) => {
                    stream.want(bytes, self.now);
                    return Err(match &stream.room.shortage {
                        Some((from_bytes, cause)) if bytes >= *from_bytes => {
                            Closed::Refused(Refusal::CopyFull(copy.member, cause.clone()))
                        }
                        _ => Closed::Busy,
                    });
                }
                Demand::Removal if stream.is_backed_up() => return Err(Closed::Busy),
                _ => {}
            }
        }
        if let Demand::Write(bytes) = demand {
            self.admitted_bytes += bytes;
        }
        Ok(())
    }
}
