//! Sessions, which free what a client holds once it has fallen silent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Machine, bring_forward};
use crate::cp::{Failure, SessionId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub owner: String,
    lifetime: Duration,
    pub ends_at: Duration,
}

impl Session {
    pub fn refresh(&mut self, now: Duration) {
        self.ends_at = now.saturating_add(self.lifetime);
    }
}

impl Machine {
    pub(super) fn open_session(&mut self, owner: &str, lifetime: Duration) -> SessionId {
        let (id, ends_at) = (
            SessionId(self.new_token()),
            self.now.saturating_add(lifetime),
        );
        let session = Session {
            owner: owner.into(),
            lifetime,
            ends_at,
        };
        self.sessions.insert(id, session);
        bring_forward(&mut self.next_expiry, ends_at);
        id
    }

    pub(super) fn refresh_session(&mut self, id: SessionId) -> Result<(), Failure> {
        let session = self.sessions.get_mut(&id).ok_or(Failure::SessionEnded)?;
        session.refresh(self.now);
        Ok(())
    }

    pub(super) fn end_session(&mut self, id: SessionId) -> bool {
        let was_open = self.sessions.remove(&id).is_some();
        if was_open {
            self.free_orphans();
        }
        was_open
    }

    pub(super) fn expire_sessions(&mut self) {
        let before = self.sessions.len();
        self.sessions.retain(|_, it| it.ends_at > self.now);
        self.next_expiry = self.sessions.values().map(|it| it.ends_at).min();
        if self.sessions.len() < before {
            tracing::debug!(sessions = before - self.sessions.len(), "sessions expired");
            self.free_orphans();
        }
    }

    /// The waiters go first, so that nothing is given to one whose session has ended too.
    fn free_orphans(&mut self) {
        let is_over = |session| !self.sessions.contains_key(&session);
        let waiters = (self.queues).take_everywhere(|it| it.caller.session.is_some_and(is_over));
        let freed = self.locks.extract_if(.., |_, hold| is_over(hold.session));
        let locks: Vec<_> = freed.map(|(name, _)| name).collect();
        let mut semaphores = Vec::new();
        for (name, semaphore) in &mut self.semaphores {
            if semaphore.take_back(is_over) {
                semaphores.push(name.clone());
            }
        }
        for (_, waiter) in waiters {
            self.end_wait(waiter, Err(Failure::SessionEnded));
        }
        locks.iter().for_each(|name| self.pass_lock_on(name));
        semaphores.iter().for_each(|name| self.share_permits(name));
    }
}
