//! The shared objects, as a plain state machine. Every member applies the same rounds to its own.
//!
//! It reads no clock. Time is a sum of what the leaders have measured, and comes in the log.

mod cells;
mod latch;
mod lock;
mod receipts;
mod room;
mod semaphore;
mod sessions;
pub mod survey;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use self::latch::Latch;
use self::receipts::Receipts;
use self::room::Room;
use self::semaphore::Semaphore;
use self::sessions::Session;
use self::waits::Queues;
use super::round::{Batch, BatchId, Round, Ticket};
use super::{Answer, Call, Failure, Hold, Kind, Outcome, SessionId};
use crate::cluster::MemberId;

/// More than a lost end of the log can have given out.
const TOKENS_SKIPPED_AT_RECOVERY: i64 = 1 << 40;
/// A larger value is not kept for a member that misses its own batch.
const KEPT_VALUE_BYTES_MAX: usize = 1024;

/// `None` while the call waits.
pub type Progress = Option<Answer>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Machine {
    now: Duration,
    /// The highest fence, session id or thread id so far.
    last_token: i64,
    /// No round has come since the last election.
    has_new_leader: bool,
    /// Each member's last batch, and what became of its calls at the time.
    batches: BTreeMap<MemberId, (BatchId, Vec<Progress>)>,
    sessions: BTreeMap<SessionId, Session>,
    counters: BTreeMap<String, i64>,
    references: BTreeMap<String, Arc<ByteBuf>>,
    /// A free lock needs no record, since all share the fences.
    locks: BTreeMap<String, Hold>,
    semaphores: BTreeMap<String, Semaphore>,
    latches: BTreeMap<String, Latch>,
    destroyed: BTreeMap<Kind, BTreeSet<String>>,
    queues: Queues,
    receipts: Receipts,
    room: Room,
    /// No session ends sooner.
    next_expiry: Option<Duration>,
    /// No wait runs out sooner.
    next_timeout: Option<Duration>,
    #[cfg(madsim)]
    #[serde(skip)]
    local_date: Option<Duration>,
    #[serde(skip)]
    ended_waits: Vec<(Ticket, Answer)>,
}

/// What a round means for one member's callers.
#[derive(Debug, Default)]
pub struct News {
    /// Its batch, if the round applied one.
    pub batch: Option<(BatchId, Vec<Progress>)>,
    /// They may be of that very batch.
    pub ended_waits: Vec<(Ticket, Answer)>,
}

impl Machine {
    /// `term` is the entry's. Only those `members` that are sent the log may call, so that the
    /// record of one that has left can be dropped.
    pub fn apply(
        &mut self,
        round: &Round,
        term: u64,
        members: &BTreeSet<MemberId>,
        me: MemberId,
    ) -> News {
        // So that no fence or session is given again after the files were lost, or restored.
        if std::mem::take(&mut self.has_new_leader) || self.last_token == 0 {
            self.last_token = self.last_token.max(round.date_micros.min(i64::MAX / 2));
        }
        if round.term == term {
            self.pass_time(round.elapsed);
        }
        let mut news = News::default();
        for batch in &round.batches {
            let id = batch.id;
            let last = self.batches.get(&id.member);
            let is_new = last.is_none_or(|(last, _)| *last < id) || planted!(ApplyResendTwice);
            if is_new && members.contains(&id.member) {
                let progress = self.apply_batch(batch);
                self.weigh_if_due(batch.calls.len());
                let kept = progress.iter().map(worth_keeping).collect();
                self.batches.insert(id.member, (id, kept));
                if id.member == me {
                    news.batch = Some((id, progress));
                }
            }
        }
        let ended = self.ended_waits.drain(..);
        news.ended_waits = ended.filter(|(it, _)| it.batch.member == me).collect();
        news
    }

    /// Nobody could send a heartbeat while there was no leader.
    pub fn note_election(&mut self) {
        self.has_new_leader = true;
        for session in self.sessions.values_mut() {
            session.refresh(self.now);
        }
    }

    pub fn keep_members(&mut self, members: &BTreeSet<MemberId>) {
        self.batches.retain(|member, _| members.contains(member));
    }

    /// The end of the log may have been lost, and with it who holds what.
    pub fn recover(&mut self, date_micros: i64) {
        (self.sessions.clone().into_keys()).for_each(|id| _ = self.end_session(id));
        self.queues = Queues::default();
        self.ended_waits.clear();
        let date_micros = date_micros.min(i64::MAX / 2);
        self.last_token = self.last_token.max(date_micros) + TOKENS_SKIPPED_AT_RECOVERY;
    }

    pub fn last_batch(&self, member: MemberId) -> Option<(BatchId, Vec<Progress>)> {
        self.batches.get(&member).cloned()
    }

    /// How long it may be left without a round.
    pub fn time_to_deadline(&self) -> Option<Duration> {
        let next = self.next_expiry.into_iter().chain(self.next_timeout).min();
        next.map(|it| it.saturating_sub(self.now))
    }

    /// For a planted bug.
    #[cfg(madsim)]
    pub fn forget_fences(&mut self) {
        self.last_token = 0;
    }

    /// For a planted bug.
    #[cfg(madsim)]
    pub fn expire_by_date(&mut self, date: larder_engine::Timestamp) {
        let now = Duration::from_millis(date.0);
        let last = self.local_date.replace(now).unwrap_or(now);
        for (id, session) in self.sessions.clone() {
            if self.now + now.saturating_sub(last) > session.ends_at {
                self.end_session(id);
            }
        }
    }

    fn pass_time(&mut self, elapsed: Duration) {
        self.now = self.now.saturating_add(elapsed);
        self.receipts.fade(self.now);
        if self.next_timeout.is_some_and(|it| it <= self.now) {
            self.time_out_waits();
        }
        if self.next_expiry.is_some_and(|it| it <= self.now) {
            self.expire_sessions();
        }
    }

    fn apply_batch(&mut self, batch: &Batch) -> Vec<Progress> {
        let calls = batch.calls().enumerate();
        let applied = calls.map(|(place, call)| {
            let batch = batch.id;
            self.apply_call(call, Ticket { batch, place }).transpose()
        });
        applied.collect()
    }

    fn apply_call(&mut self, call: Call, ticket: Ticket) -> Result<Option<Outcome>, Failure> {
        if let Some((kind, name)) = call.object()
            && (self.destroyed.get(&kind)).is_some_and(|names| names.contains(name))
            && !matches!(call, Call::Destroy(..))
        {
            return Err(Failure::Destroyed);
        }
        if !self.has_room_for(&call) {
            return Err(Failure::Full);
        }
        Ok(Some(match call {
            Call::Counter(name, call) => self.call_counter(name, call),
            Call::Reference(name, call) => self.call_reference(name, call),
            Call::Lock(name, call) => return self.call_lock(name, call, ticket),
            Call::Semaphore(name, call) => return self.call_semaphore(name, call, ticket),
            Call::Latch(name, call) => return self.call_latch(name, call, ticket),
            Call::Destroy(kind, name) => self.destroy(kind, name),
            Call::OpenSession { owner, lifetime } => {
                Outcome::Number(self.open_session(owner, lifetime).0)
            }
            Call::Heartbeat(id) => self.refresh_session(id).map(|()| Outcome::Done)?,
            Call::CloseSession(id) => Outcome::Flag(self.end_session(id)),
            Call::NewThread => Outcome::Number(self.new_token()),
            Call::CatchUp => Outcome::Done,
        }))
    }

    fn destroy(&mut self, kind: Kind, name: &str) -> Outcome {
        match kind {
            Kind::Counter => _ = self.counters.remove(name),
            Kind::Reference => _ = self.references.remove(name),
            Kind::Lock => _ = self.locks.remove(name),
            Kind::Semaphore => _ = self.semaphores.remove(name),
            Kind::Latch => _ = self.latches.remove(name),
        }
        for waiter in self.queues.take(kind, name, |_| true) {
            self.end_wait(waiter, Err(Failure::Destroyed));
        }
        self.destroyed.entry(kind).or_default().insert(name.into());
        Outcome::Done
    }

    fn new_token(&mut self) -> i64 {
        self.last_token += 1;
        self.last_token
    }
}

fn worth_keeping(progress: &Progress) -> Progress {
    match progress {
        Some(Ok(Outcome::Value(Some(value)))) if value.len() > KEPT_VALUE_BYTES_MAX => {
            Some(Err(Failure::Unknown))
        }
        other => other.clone(),
    }
}

/// Like `entry`, but it makes no string for a name that is there.
fn named<'a, T: Default>(objects: &'a mut BTreeMap<String, T>, name: &str) -> &'a mut T {
    if !objects.contains_key(name) {
        objects.insert(name.into(), T::default());
    }
    objects.get_mut(name).expect("it was just made")
}

fn bring_forward(next: &mut Option<Duration>, deadline: Duration) {
    *next = Some(next.map_or(deadline, |next| next.min(deadline)));
}
