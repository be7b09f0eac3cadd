//! The caller's books: its tickets, and the calls that wait on each link.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Notify, oneshot};

use super::{Request, Ticket};
use crate::cluster::{Epoch, Incarnation, MemberId};
use crate::names::MapName;

pub struct Calls {
    incarnation: Incarnation,
    last_serial: u64,
    /// By partition.
    slots: Vec<Slots>,
    /// One for each link that is up.
    pub outlets: BTreeMap<MemberId, Outlet>,
}

/// As few as were ever needed at once, since each keeps a receipt on disk.
#[derive(Default, Clone)]
struct Slots {
    made: u32,
    free: Vec<u32>,
}

/// Dropping it tells each waiting caller that its answer is lost.
pub struct Outlet {
    frames: Vec<Bytes>,
    waiting: BTreeMap<u64, Waiting>,
    last_number: u64,
    /// Of the calls that have no answer yet.
    pub waiting_bytes: u64,
    sender: Arc<Notify>,
}

struct Waiting {
    caller: oneshot::Sender<Answer>,
    bytes: u64,
}

#[derive(Debug)]
pub enum Answer {
    Served(Bytes),
    NotServed,
    Unsettled,
    Listening,
}

impl Calls {
    pub fn new(incarnation: Incarnation, partitions: usize) -> Self {
        Self {
            incarnation,
            last_serial: 0,
            slots: vec![Slots::default(); partitions],
            outlets: BTreeMap::new(),
        }
    }

    /// It must be [handed back](Calls::hand_back).
    pub fn ticket(&mut self, partition: u16, writes: bool) -> Ticket {
        self.last_serial += 1;
        let slots = &mut self.slots[usize::from(partition)];
        let slot = writes.then(|| {
            slots.free.pop().unwrap_or_else(|| {
                slots.made += 1;
                slots.made
            })
        });
        Ticket {
            partition,
            incarnation: self.incarnation,
            serial: self.last_serial,
            slot,
            is_resend: false,
        }
    }

    pub fn hand_back(&mut self, ticket: Ticket) {
        let slots = &mut self.slots[usize::from(ticket.partition)];
        slots.free.extend(ticket.slot);
    }
}

impl Outlet {
    /// `sender` is woken when there are [frames](Outlet::take_frames).
    pub fn new(sender: Arc<Notify>) -> Self {
        Self {
            frames: Vec::new(),
            waiting: BTreeMap::new(),
            last_number: 0,
            waiting_bytes: 0,
            sender,
        }
    }

    pub fn call(
        &mut self,
        ticket: Ticket,
        epoch: Epoch,
        maps: Vec<(u16, MapName)>,
        ops: Bytes,
    ) -> oneshot::Receiver<Answer> {
        let (number, answer) = self.expect_answer(ops.len() as u64);
        self.send(&Request::Call {
            number,
            ticket,
            epoch,
            maps,
        });
        self.frames.push(ops);
        answer
    }

    pub fn listen(
        &mut self,
        map: u16,
        name: MapName,
        in_values: Option<bool>,
    ) -> oneshot::Receiver<Answer> {
        let (number, answer) = self.expect_answer(0);
        self.send(&Request::Listen {
            number,
            map: (map, name),
            in_values,
        });
        answer
    }

    pub fn send(&mut self, request: &Request) {
        if self.frames.is_empty() {
            self.sender.notify_one();
        }
        self.frames.push(crate::encode(request).into());
    }

    pub fn take_frames(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.frames)
    }

    pub fn answer(&mut self, number: u64, answer: Answer) {
        if let Some(Waiting { caller, bytes }) = self.waiting.remove(&number) {
            self.waiting_bytes -= bytes;
            // The caller may have turned to a later primary.
            let _ = caller.send(answer);
        }
    }

    fn expect_answer(&mut self, bytes: u64) -> (u64, oneshot::Receiver<Answer>) {
        self.last_number += 1;
        let (caller, answer) = oneshot::channel();
        self.waiting
            .insert(self.last_number, Waiting { caller, bytes });
        self.waiting_bytes += bytes;
        (self.last_number, answer)
    }
}
