//! Maps, for a program that embeds a member.

use larder_net::op::{Action, Condition, Op, Outcomes, Refusal};
use larder_net::{Member, Placement};

use super::Error;

/// Hazelcast's maps place their keys in its own way, and the member's own are not for programs.
const RESERVED_PREFIXES: [&str; 2] = ["hazelcast:", "larder:"];
/// Redis's databases lie in one partition, and every member must make them so.
const WHOLE_PREFIX: &str = "redis-";

/// A map of bytes to bytes. Each key is linearizable, and a write is safe when it returns.
#[derive(Clone)]
pub struct Map {
    member: Member,
    map: larder_engine::Map,
}

impl Map {
    /// The key's value.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, Error> {
        let op = Op::Key(self.map.key(key.as_ref()), Action::Get);
        let outcomes = run(&self.member, op).await?;
        Ok(self.member.fetched(&outcomes, 0).await?.map(Vec::from))
    }

    /// Stores a value, with the map's TTL.
    pub async fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<(), Error> {
        let putting = self.put_when(key.as_ref(), value.as_ref(), Condition::Always);
        putting.await.map(drop)
    }

    /// Stores a value unless the key has one, and says whether it did.
    pub async fn put_if_absent(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<bool, Error> {
        (self.put_when(key.as_ref(), value.as_ref(), Condition::Absent)).await
    }

    /// Stores a value if the key has the `expected` one, and says whether it did.
    pub async fn compare_and_set(
        &self,
        key: impl AsRef<[u8]>,
        expected: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<bool, Error> {
        let (bytes, equal) = (expected.as_ref(), true);
        (self.put_when(
            key.as_ref(),
            value.as_ref(),
            Condition::Value { bytes, equal },
        ))
        .await
    }

    /// Removes a key, and says whether it was there.
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        self.apply(key.as_ref(), Action::delete()).await
    }

    /// The number of keys, on all members.
    pub async fn count(&self) -> Result<u64, Error> {
        let outcomes = run(&self.member, Op::Count(self.map)).await?;
        Ok(outcomes.list[0].number()? as u64)
    }

    pub(super) fn open(member: &Member, name: &str) -> Result<Self, Error> {
        if let Some(prefix) = RESERVED_PREFIXES.iter().find(|it| name.starts_with(**it)) {
            let problem = format!("names that begin with {prefix:?} are taken; choose another");
            return Err(Error::Refused(problem));
        }
        let placement = match name.starts_with(WHOLE_PREFIX) {
            true => Placement::Whole,
            false => Placement::Spread,
        };
        Ok(Self {
            map: member.map(name, placement).map_err(Refusal::from)?,
            member: member.clone(),
        })
    }

    async fn put_when(&self, key: &[u8], value: &[u8], when: Condition<'_>) -> Result<bool, Error> {
        check_size(&self.member, value)?;
        self.apply(key, Action::put(value, when)).await
    }

    async fn apply(&self, key: &[u8], action: Action<'_>) -> Result<bool, Error> {
        let outcomes = run(&self.member, Op::Key(self.map.key(key), action)).await?;
        Ok(outcomes.list[0].report()?.applied)
    }
}

/// Returns once the outcome is safe.
pub(super) async fn run(member: &Member, op: Op<'_>) -> Result<Outcomes, Error> {
    let mut outcomes = Outcomes::default();
    member.execute(&[op], &mut outcomes).await;
    let safe = member.until_safe(&mut outcomes.needs).await;
    safe.map_err(|cause| Error::Unknown(format!("the outcome is unknown: {cause}")))?;
    Ok(outcomes)
}

pub(super) fn check_size(member: &Member, value: &[u8]) -> Result<(), Refusal> {
    Refusal::check_size("a value", value.len(), member.options().value_bytes_max)
}
