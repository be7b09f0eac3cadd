//! Locks, for a program that embeds a member.

use std::time::Duration;

use larder_net::cp::{Call, LockCall};

use super::claim::Claim;
use super::{Error, Named};

/// A lock across the cluster, which goes to its waiters in order. It is not reentrant: a task that
/// holds it, and asks again, waits for itself.
#[derive(Clone)]
pub struct Lock(pub(super) Named);

/// A held [`Lock`]. Dropping it releases the lock, without waiting for that.
///
/// If this member dies or is cut off for longer than a session's lifetime, the lock goes to the
/// next waiter while the guard may still exist. Send the [fence](Self::fence) with whatever the
/// lock protects, and have the receiver refuse a lower one than it has seen.
#[must_use = "dropping it releases the lock"]
pub struct LockGuard {
    lock: Lock,
    claim: Claim,
    fence: i64,
}

impl Lock {
    /// Waits for the lock. Dropping the future gives up its place.
    pub async fn lock(&self) -> Result<LockGuard, Error> {
        let guard = self.acquire(None).await?;
        Ok(guard.expect("a wait without an end does not run out"))
    }

    /// The same, but gives `None` after `patience`, which may be zero.
    pub async fn try_lock(&self, patience: Duration) -> Result<Option<LockGuard>, Error> {
        self.acquire(Some(patience)).await
    }

    async fn acquire(&self, patience: Option<Duration>) -> Result<Option<LockGuard>, Error> {
        let Named { host, name } = &self.0;
        let claim = Claim::open(host).await?;
        let call = LockCall::Acquire(claim.to_acquire(), patience);
        let (fence, lock) = (
            host.call(Call::Lock(name, call)).await?.number(),
            self.clone(),
        );
        Ok((fence > 0).then_some(LockGuard { lock, claim, fence }))
    }
}

impl LockGuard {
    /// A number above that of every earlier holder.
    pub fn fence(&self) -> i64 {
        self.fence
    }

    /// Asks the cluster, and fails unless the lock is still held.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.claim.confirm().await
    }

    /// Releases the lock. If this succeeds, it was held throughout.
    pub async fn unlock(self) -> Result<(), Error> {
        let call = Call::Lock(
            &self.lock.0.name,
            LockCall::Release(self.claim.to_release()),
        );
        self.claim.host.call(call).await.map(drop)
    }
}
