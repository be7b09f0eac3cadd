//! This member's calls, from when they are made until they are answered.
//!
//! It sends one batch at a time, and learns the answers by applying the log like everyone else. So
//! no answer crosses the network, and a change of leader loses none.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::time::Instant;

use super::machine::{Machine, News};
use super::round::{Batch, BatchId, Ticket};
use super::{Answer, Failure};

/// For a call to be applied. How long it then waits for a lock is the caller's choice.
pub const DEADLINE: Duration = Duration::from_secs(15);
/// A batch may overshoot this by one call.
const BATCH_BYTES: usize = 256 << 10;
const QUEUED_BYTES_MAX: usize = 64 << 20;
/// What a call takes in memory, besides its own bytes.
const CALL_OVERHEAD_BYTES: usize = 128;

pub type Reply = Box<dyn FnOnce(Answer) + Send>;

/// Answers to give once no lock is held.
#[derive(Default)]
#[must_use]
pub struct Replies(Vec<(Reply, Answer)>);

#[derive(Default)]
pub struct Outbox {
    queued: VecDeque<Pending>,
    queued_bytes: usize,
    sent: Option<(BatchId, Vec<Pending>)>,
    /// They have been applied, and wait their turn.
    parked: BTreeMap<Ticket, Pending>,
    is_closed: bool,
}

struct Pending {
    call: Vec<u8>,
    reply: Reply,
    since: Instant,
}

impl Outbox {
    pub fn add(&mut self, call: Vec<u8>, reply: Reply) -> Replies {
        let refusal = match self.is_closed {
            true => Failure::Unavailable,
            false if self.queued_bytes > QUEUED_BYTES_MAX => Failure::Overloaded,
            false => {
                self.queue(call, reply);
                return Replies::default();
            }
        };
        Replies(vec![(reply, Err(refusal))])
    }

    pub fn queued(&self) -> usize {
        self.queued.len()
    }

    pub fn is_sent(&self, id: BatchId) -> bool {
        self.sent.as_ref().is_some_and(|(sent, _)| *sent == id)
    }

    pub fn has_calls_under_way(&self) -> bool {
        self.sent.is_some() || !self.queued.is_empty()
    }

    /// No other batch may be under way.
    pub fn send(&mut self, id: BatchId) -> Option<Batch> {
        if self.queued.is_empty() {
            return None;
        }
        let (mut calls, mut sent) = (Vec::new(), Vec::with_capacity(self.queued.len().min(1024)));
        while calls.len() < BATCH_BYTES
            && let Some(pending) = self.take_queued()
        {
            calls.extend_from_slice(&pending.call);
            sent.push(pending);
        }
        assert!(self.sent.replace((id, sent)).is_none());
        let calls = ByteBuf::from(calls);
        Some(Batch { id, calls })
    }

    pub fn hear(&mut self, news: News) -> Replies {
        let mut replies = Replies::default();
        if let Some((batch, progress)) = news.batch
            && let Some((_, sent)) = self.sent.take_if(|(id, _)| *id == batch)
        {
            for (place, (pending, progress)) in sent.into_iter().zip(progress).enumerate() {
                match progress {
                    Some(answer) => replies.0.push((pending.reply, answer)),
                    None => _ = self.parked.insert(Ticket { batch, place }, pending),
                }
            }
        }
        for (ticket, answer) in news.ended_waits {
            let parked = self.parked.remove(&ticket);
            replies.0.extend(parked.map(|it| (it.reply, answer)));
        }
        replies
    }

    /// After a snapshot, which may have skipped the end of any wait. To ask again instead could take
    /// a lock for a caller who has long since had it through another member.
    pub fn ended_waits(&self, machine: &Machine) -> Vec<(Ticket, Answer)> {
        let ended = self.parked.iter().filter_map(|(&ticket, pending)| {
            let call = postcard::from_bytes(&pending.call).expect("it was encoded here");
            Some((ticket, machine.progress_of(&call, ticket)?))
        });
        ended.collect()
    }

    /// Gives up the calls that have had their time.
    pub fn expire(&mut self) -> Replies {
        self.give_up(|it| it.since.elapsed() >= DEADLINE)
    }

    /// Gives up every call, since no answer is to be expected.
    pub fn abandon(&mut self) -> Replies {
        let mut replies = self.give_up(|_| true);
        let parked = std::mem::take(&mut self.parked).into_values();
        (replies.0).extend(parked.map(|it| (it.reply, Err(Failure::Unknown))));
        replies
    }

    /// Refuses new calls from now on.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    fn give_up(&mut self, is_due: impl Fn(&Pending) -> bool) -> Replies {
        let mut replies = Vec::new();
        if let Some((_, sent)) = (self.sent).take_if(|(_, sent)| sent.first().is_some_and(&is_due))
        {
            replies.extend(sent.into_iter().map(|it| (it.reply, Err(Failure::Unknown))));
        }
        while self.queued.front().is_some_and(&is_due)
            && let Some(pending) = self.take_queued()
        {
            replies.push((pending.reply, Err(Failure::Unavailable)));
        }
        Replies(replies)
    }

    fn queue(&mut self, call: Vec<u8>, reply: Reply) {
        self.queued_bytes += call.len() + CALL_OVERHEAD_BYTES;
        self.queued.push_back(Pending {
            call,
            reply,
            since: Instant::now(),
        });
    }

    fn take_queued(&mut self) -> Option<Pending> {
        let pending = self.queued.pop_front()?;
        self.queued_bytes -= pending.call.len() + CALL_OVERHEAD_BYTES;
        Some(pending)
    }
}

impl Replies {
    pub fn give(self) {
        for (reply, answer) in self.0 {
            reply(answer);
        }
    }
}
