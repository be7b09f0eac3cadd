//! Hazelcast's locks on keys, and the writes that they must keep out.

use std::time::Duration;

use super::hazelcast::{Call, OF_MAP};
use super::{Client, Line, Protocol};
use crate::cluster::request::Answer;
use crate::cluster::time::now;

/// A lock that its client was told it has.
pub struct Tenure {
    key: String,
    thread: i64,
    /// In the history.
    number: usize,
}

impl Client {
    /// Each try is made by a new thread, so that no late call can concern a later tenure.
    pub async fn try_lock(
        &mut self,
        key: &str,
        lease: Option<Duration>,
        patience: Duration,
    ) -> Result<Tenure, Answer> {
        let (asked, thread) = (now(), self.world.history().draw_token() as i64);
        let (reference, lease_millis) = (1, lease.map_or(OF_MAP, |it| it.as_millis() as i64));
        let numbers = [thread, lease_millis, patience.as_millis() as i64, reference];
        self.succeeds("lock", key, Call::new(0x0111, &numbers).with(key), patience)
            .await?;
        let lease_ends = lease.map_or(Duration::MAX, |lease| asked + lease);
        let number = self.world.history().key_locks.begin(key, now(), lease_ends);
        let key = key.into();
        Ok(Tenure {
            key,
            thread,
            number,
        })
    }

    pub async fn unlock(&mut self, tenure: Tenure) -> Result<(), Answer> {
        self.world.history().key_locks.end(tenure.number, now());
        let call = Call::new(0x0113, &[tenure.thread, 2]).with(&tenure.key);
        let talk = async |line: &mut Line| line.call(&call).await.map(drop);
        self.tell(format_args!("unlocks {}", tenure.key));
        self.converse(Protocol::Hazelcast, talk).await
    }

    /// Leaves without releasing it.
    pub fn abandon(self, tenure: Tenure) {
        self.world.history().key_locks.end(tenure.number, now());
    }

    /// As the lock's holder, or as somebody who must wait for it.
    pub async fn try_put(
        &mut self,
        key: &str,
        holder: Option<&Tenure>,
        patience: Duration,
    ) -> Result<(), Answer> {
        let (asked, thread) = (now(), holder.map_or(0, |it| it.thread));
        let call = Call::new(0x010C, &[thread, patience.as_millis() as i64]);
        self.succeeds("write", key, call.with(key).with("mine"), patience)
            .await?;
        if holder.is_none() {
            self.world.history().key_locks.write(key, asked..now());
        }
        Ok(())
    }

    /// Fails with false if its patience ran out.
    async fn succeeds(
        &mut self,
        verb: &str,
        key: &str,
        call: Call,
        patience: Duration,
    ) -> Result<(), Answer> {
        self.tell(format_args!("tries to {verb} {key}"));
        let longest_wait = self.longest_wait;
        let talk = async |line: &mut Line| Ok(line.call(&call).await?.is_true());
        let has_succeeded = self.converse(Protocol::Hazelcast, talk).await?;
        // Waiting for a lock is no pause of the member's.
        self.longest_wait = longest_wait.max(self.longest_wait.saturating_sub(patience));
        self.tell(format_args!("is told {has_succeeded} of {key}"));
        has_succeeded.then_some(()).ok_or(Answer::Flag(false))
    }
}
