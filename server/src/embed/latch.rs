//! Latches, for a program that embeds a member.

use std::time::Duration;

use larder_net::cp::{Call, LatchCall, Outcome};

use super::{Error, Named};

/// A count that tasks anywhere in the cluster wait on until it is zero, as it is at first.
#[derive(Clone)]
pub struct Latch(pub(super) Named);

impl Latch {
    /// Sets the count if it is zero, and says whether it was.
    pub async fn try_set_count(&self, count: u32) -> Result<bool, Error> {
        Ok(self.call(LatchCall::TrySetCount(count)).await?.flag())
    }

    /// What is left.
    pub async fn count(&self) -> Result<u32, Error> {
        Ok(self.call(LatchCall::Count).await?.number() as u32)
    }

    /// Takes one off, unless it is zero.
    pub async fn count_down(&self) -> Result<(), Error> {
        let round = self.call(LatchCall::Round).await?.number() as u32;
        let uid = rand::random();
        (self.call(LatchCall::CountDown { round, uid }).await).map(drop)
    }

    /// Says whether the count reached zero within `patience`.
    pub async fn wait(&self, patience: Duration) -> Result<bool, Error> {
        let (uid, patience) = (rand::random(), Some(patience));
        Ok(self.call(LatchCall::Await { uid, patience }).await?.flag())
    }

    async fn call(&self, call: LatchCall) -> Result<Outcome, Error> {
        self.0.host.call(Call::Latch(&self.0.name, call)).await
    }
}
