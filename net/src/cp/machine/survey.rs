//! What an operator is told of the shared objects.

use serde::{Deserialize, Serialize};

use super::Machine;
use crate::cluster::MemberId;
use crate::cp::{Kind, SessionId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// By kind, and then by name. A free lock, an empty reference and a counter that never left
    /// zero are not among them.
    pub objects: Vec<ObjectReport>,
    pub sessions: Vec<SessionReport>,
    pub leader: Option<MemberId>,
    pub voters: Vec<MemberId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectReport {
    pub kind: Kind,
    pub name: String,
    /// A counter's value, a reference's size in bytes, a lock's fence, a semaphore's available
    /// permits, or a latch's count.
    pub state: i64,
    pub holders: Vec<Party>,
    /// In their order.
    pub waiters: Vec<Party>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub session: Option<SessionId>,
    /// Permits belong to a whole session, and a latch knows of no threads.
    pub thread: Option<i64>,
    /// Of permits, or of times that a lock is held.
    pub count: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionReport {
    pub id: SessionId,
    pub owner: String,
    pub seconds_left: u64,
}

impl Machine {
    /// It knows nothing of the leader and the voters.
    pub fn survey(&self) -> Survey {
        let mut objects = Vec::new();
        let mut add = |kind, name: &String, state, holders| {
            let waiters = self.queues.of(kind, name).map(|it| Party {
                session: it.caller.session,
                thread: (kind != Kind::Latch).then_some(it.caller.thread),
                count: it.permits.into(),
            });
            objects.push(ObjectReport {
                kind,
                name: name.clone(),
                state,
                holders,
                waiters: waiters.collect(),
            });
        };
        let holder = |session, thread, count| Party {
            session: Some(session),
            thread,
            count,
        };
        for (name, &value) in &self.counters {
            add(Kind::Counter, name, value, Vec::new());
        }
        for (name, value) in &self.references {
            add(Kind::Reference, name, value.len() as i64, Vec::new());
        }
        for (name, hold) in &self.locks {
            let holder = holder(hold.session, Some(hold.thread), hold.count.into());
            add(Kind::Lock, name, hold.fence, vec![holder]);
        }
        for (name, semaphore) in &self.semaphores {
            let held = semaphore.held.iter();
            let holders = held.map(|(&session, &permits)| holder(session, None, permits));
            add(
                Kind::Semaphore,
                name,
                semaphore.available,
                holders.collect(),
            );
        }
        for (name, latch) in &self.latches {
            add(Kind::Latch, name, latch.count.into(), Vec::new());
        }
        let sessions = self.sessions.iter().map(|(&id, session)| SessionReport {
            id,
            owner: session.owner.clone(),
            seconds_left: session.ends_at.saturating_sub(self.now).as_secs(),
        });
        Survey {
            objects,
            sessions: sessions.collect(),
            ..Survey::default()
        }
    }
}
