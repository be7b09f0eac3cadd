//! Counters and references, for a program that embeds a member.

use larder_net::cp::{Call, CounterCall, Outcome, ReferenceCall, Value};

use super::{Error, Named};

/// A 64-bit number that starts at zero, and wraps. Every call is linearizable.
#[derive(Clone)]
pub struct Counter(pub(super) Named);

/// Up to 1 MiB of bytes, or none, as at first. Every call is linearizable.
#[derive(Clone)]
pub struct Reference(pub(super) Named);

impl Counter {
    /// The value.
    pub async fn get(&self) -> Result<i64, Error> {
        Ok(self.call(CounterCall::Get).await?.number())
    }

    /// Adds one, and gives the new value. No two callers get the same.
    pub async fn increment_and_get(&self) -> Result<i64, Error> {
        self.add_and_get(1).await
    }

    /// Adds `delta`, and gives the new value.
    pub async fn add_and_get(&self, delta: i64) -> Result<i64, Error> {
        Ok(self.call(CounterCall::AddAndGet(delta)).await?.number())
    }

    /// Sets the value, and gives the old one.
    pub async fn get_and_set(&self, new: i64) -> Result<i64, Error> {
        Ok(self.call(CounterCall::GetAndSet(new)).await?.number())
    }

    /// Sets the value if it is `expected`, and says whether it was.
    pub async fn compare_and_set(&self, expected: i64, new: i64) -> Result<bool, Error> {
        let call = CounterCall::CompareAndSet { expected, new };
        Ok(self.call(call).await?.flag())
    }

    /// Replaces the value by what `alter` makes of it, in one step, and gives the new value.
    ///
    /// The closure runs in this process, and runs again whenever another caller got in between.
    /// So to add, [`add_and_get`](Self::add_and_get) is faster.
    pub async fn alter_and_get(&self, mut alter: impl FnMut(i64) -> i64) -> Result<i64, Error> {
        loop {
            let old = self.get().await?;
            let new = alter(old);
            if self.compare_and_set(old, new).await? {
                return Ok(new);
            }
        }
    }

    async fn call(&self, call: CounterCall) -> Result<Outcome, Error> {
        self.0.host.call(Call::Counter(&self.0.name, call)).await
    }
}

impl Reference {
    /// The value.
    pub async fn get(&self) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.call(ReferenceCall::Get).await?.value())
    }

    /// Sets the value.
    pub async fn set(&self, new: Option<&[u8]>) -> Result<(), Error> {
        let setting = self.call(ReferenceCall::Set(new.map(Value::new)));
        setting.await.map(drop)
    }

    /// Sets the value if it is `expected`, and says whether it was.
    pub async fn compare_and_set(
        &self,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, Error> {
        let (expected, new) = (expected.map(Value::new), new.map(Value::new));
        let call = ReferenceCall::CompareAndSet { expected, new };
        Ok(self.call(call).await?.flag())
    }

    async fn call(&self, call: ReferenceCall<'_>) -> Result<Outcome, Error> {
        self.0.host.call(Call::Reference(&self.0.name, call)).await
    }
}
