//! Semaphores, for a program that embeds a member.

use std::time::Duration;

use larder_net::cp::{Call, Outcome, SemaphoreCall};

use super::claim::Claim;
use super::{Error, Named};

/// A number of permits, shared across the cluster. It has none until it is [given](Self::init) some.
#[derive(Clone)]
pub struct Semaphore(pub(super) Named);

/// Permits of a [`Semaphore`]. Dropping it returns them, and so does the end of their session, as
/// for a [lock](crate::LockGuard).
#[must_use = "dropping it returns the permits"]
pub struct Permits {
    semaphore: Semaphore,
    claim: Claim,
    count: u32,
}

impl Semaphore {
    /// Sets the number of permits, unless that has been done. Says whether this call did it.
    pub async fn init(&self, permits: u32) -> Result<bool, Error> {
        Ok(self.call(SemaphoreCall::Init(permits)).await?.flag())
    }

    /// How many nobody holds.
    pub async fn available(&self) -> Result<i64, Error> {
        Ok(self.call(SemaphoreCall::Available).await?.number())
    }

    /// Waits for that many. Dropping the future gives up its place.
    pub async fn acquire(&self, count: u32) -> Result<Permits, Error> {
        let permits = self.take(count, None).await?;
        Ok(permits.expect("a wait without an end does not run out"))
    }

    /// The same, but gives `None` after `patience`, which may be zero.
    pub async fn try_acquire(
        &self,
        count: u32,
        patience: Duration,
    ) -> Result<Option<Permits>, Error> {
        self.take(count, Some(patience)).await
    }

    async fn take(&self, count: u32, patience: Option<Duration>) -> Result<Option<Permits>, Error> {
        let claim = Claim::open(&self.0.host).await?;
        let call = SemaphoreCall::Acquire(claim.to_acquire(), count, patience);
        Ok(self.call(call).await?.flag().then(|| Permits {
            semaphore: self.clone(),
            claim,
            count,
        }))
    }

    async fn call(&self, call: SemaphoreCall) -> Result<Outcome, Error> {
        self.0.host.call(Call::Semaphore(&self.0.name, call)).await
    }
}

impl Permits {
    /// Returns them. If this succeeds, they were held throughout.
    pub async fn release(self) -> Result<(), Error> {
        let call = SemaphoreCall::Release(self.claim.to_release(), self.count);
        self.semaphore.call(call).await.map(drop)
    }
}
