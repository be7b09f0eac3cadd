//! A request's two waits: until its ops can be carried out, and until their outcomes are safe.

use std::sync::atomic::Ordering;
use std::time::Duration;

use larder_engine::Error;
use tokio::time::Instant;

use super::Member;
use super::execute::Halt;
use crate::forwarding::Call;
use crate::op::{Op, Outcomes, Refusal};
use crate::replication::{Needs, Safety};

/// Together these stay under the 30 s that NiFi waits, so that no answer comes after the client
/// has moved on to its next question.
pub const ADMISSION_DEADLINE: Duration = Duration::from_secs(8);
pub const SAFETY_DEADLINE: Duration = Duration::from_secs(20);

/// Nobody can say whether the writes that a reply depends on will last.
#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error(
        "its writes have not reached every disk in {} s; check the disks, and `larder status`",
        SAFETY_DEADLINE.as_secs()
    )]
    Late,
    #[error("this member was cut off or replaced before its writes had reached the other copies")]
    Unreplicated,
    #[error(transparent)]
    Failed(Error),
}

impl Member {
    /// Carries out `ops`, in order as far as they share a partition, and fills `outcomes` with one
    /// for each. Tell nobody of them [until they are safe](Member::until_safe).
    pub async fn execute(&self, ops: &[Op<'_>], outcomes: &mut Outcomes) {
        outcomes.clear();
        self.execute_here(ops, outcomes, None).await;
        if outcomes.list.len() < ops.len() {
            Box::pin(self.route(&ops[outcomes.list.len()..], outcomes)).await;
        }
    }

    /// Adds outcomes until it comes to an op that this member does not serve. A call has one
    /// receipt, so it ends with the first attempt that gets anywhere.
    pub(super) async fn execute_here(
        &self,
        ops: &[Op<'_>],
        outcomes: &mut Outcomes,
        call: Option<&Call>,
    ) {
        if self.0.coldness.is_cold() {
            self.warm(&ops[outcomes.list.len()..]).await;
        }
        let (mut prepared, mut waiting_since) = (None, None);
        while outcomes.list.len() < ops.len() && (call.is_none() || outcomes.list.is_empty()) {
            let attempted = match (self.is_serving(), call) {
                (true, _) => self.change(|state| {
                    state.attempt(ops, outcomes, prepared.take(), call, &self.0.options)
                }),
                (false, None) => Err(Refusal::Stopping.into()),
                (false, Some(_)) => Err(Halt::Elsewhere),
            };
            let Err(halt) = attempted else { break };
            let rest = &ops[outcomes.list.len()..];
            let unit = &rest[..rest[0].extent()];
            let overdue =
                waiting_since.get_or_insert_with(Instant::now).elapsed() > ADMISSION_DEADLINE;
            let refusal = match halt {
                Halt::Elsewhere => break,
                _ if call.is_some() && !outcomes.list.is_empty() => break,
                Halt::Refused(refusal) => Some(*refusal),
                _ if overdue => Some(Error::Busy.into()),
                Halt::Busy => {
                    let progress = self.0.progress.notified();
                    self.0.chore_wanted.notify_one();
                    progress.await;
                    None
                }
                Halt::Large(original) => {
                    let made = self.prepare(&unit[unit.len() - 1], *original).await;
                    made.map(|made| prepared = Some(made)).err()
                }
            };
            if let Some(refusal) = refusal {
                outcomes.refuse(unit.len(), refusal);
            }
        }
        if ops.iter().any(|op| matches!(op, Op::Scan { .. })) {
            self.read_pages(ops, outcomes).await;
        }
    }

    /// Waits until no crash and no failover can take back what was observed.
    pub async fn until_safe(&self, needs: &mut Needs) -> Result<(), Unknown> {
        let since = needs.since.take();
        if self.is_safe(needs)? || planted!(ReplyWithoutWaiting) {
            return Ok(());
        }
        let waiting_since = since.unwrap_or_else(Instant::now);
        loop {
            let progress = self.0.progress.notified();
            // First, since a stalled flush may have kept this very thread from looking sooner.
            if waiting_since.elapsed() > SAFETY_DEADLINE {
                return Err(Unknown::Late);
            }
            if self.is_safe(needs)? {
                return Ok(());
            }
            if let Some(failure) = self.0.failure.get() {
                return Err(Unknown::Failed(failure.clone()));
            }
            progress.await;
        }
    }

    #[inline]
    fn is_safe(&self, needs: &mut Needs) -> Result<bool, Unknown> {
        if self.0.safe.load(Ordering::Acquire) < needs.log.0 {
            return Ok(false);
        }
        if needs.copies.is_empty() {
            return Ok(true);
        }
        match self.with_replication(|replication| replication.safety(needs)) {
            Safety::Safe => Ok(true),
            Safety::Pending if !self.peers().is_cut_off() => Ok(false),
            Safety::Pending | Safety::Unknown => Err(Unknown::Unreplicated),
        }
    }
}
