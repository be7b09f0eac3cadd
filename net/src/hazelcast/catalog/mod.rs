//! What a cluster remembers for Hazelcast's clients besides their entries. Each kind is a map of
//! the member's own, so it is as durable and as current as any data.

mod holders;
mod objects;
mod schemas;
mod settings;
mod walk;

use bytes::Bytes;
use larder_engine::{Error, Key, Map};

pub use holders::{HOLDER_RENEWAL_INTERVAL, Silences};
pub use objects::{MAP_SERVICE, TOPIC_SERVICE, object_named};
pub use settings::MapConfig;
pub use walk::Walk;

use super::fault::{Code, Fault};
use super::query::Schemas;
use super::wire::List;
use crate::member::Member;
use crate::names::Placement;
use crate::op::{Action, Op, Outcome, Outcomes};

/// Leaves room for what goes before it in the names of a map and of its locks.
const NAME_BYTES_MAX: usize = 1000;

#[derive(Debug, Clone, Copy)]
pub struct Catalog {
    pub objects: Map,
    schemas: Map,
    settings: Map,
    holders: Map,
}

/// Asks the member for one thing after another, and waits until each answer is safe.
pub struct Caller {
    pub member: Member,
    pub catalog: Catalog,
    outcomes: Outcomes,
    /// Those that it has needed so far.
    schemas: Schemas,
}

impl Catalog {
    pub fn open(member: &Member) -> Result<Self, Error> {
        let open = |kind| member.map(&format!("larder:hazelcast-{kind}"), Placement::Whole);
        Ok(Self {
            objects: open("objects")?,
            schemas: open("schemas")?,
            settings: open("settings")?,
            holders: open("holders")?,
        })
    }
}

impl Caller {
    pub fn new(member: Member, catalog: Catalog) -> Self {
        Self {
            member,
            catalog,
            outcomes: Outcomes::default(),
            schemas: Schemas::new(),
        }
    }

    /// Fails if any op is refused.
    pub async fn run(&mut self, ops: &[Op<'_>]) -> Result<&mut [Outcome], Fault> {
        self.member.execute(ops, &mut self.outcomes).await;
        let safe = self.member.until_safe(&mut self.outcomes.needs).await;
        // What could not be met must not fail the next call too.
        self.outcomes.needs = Default::default();
        safe?;
        match self.outcomes.list.iter().find_map(Outcome::refusal) {
            Some(refusal) => Err(refusal.clone().into()),
            None => Ok(&mut self.outcomes.list),
        }
    }

    /// Returns the value that the action fetched.
    pub async fn act_on(
        &mut self,
        key: Key<'_>,
        action: Action<'_>,
    ) -> Result<Option<Bytes>, Fault> {
        self.run(&[Op::Key(key, action)]).await?;
        Ok(self.member.fetched(&self.outcomes, 0).await?)
    }

    pub fn check_reply(&self, list: &List) -> Result<(), Fault> {
        let bytes_max = self.member.options().request_bytes_max();
        if list.bytes() > bytes_max {
            let message = format!(
                "the result is over the limit of {bytes_max} bytes; ask for less, or use an iterator or paging"
            );
            return Err(Fault::new(Code::ResultTooLarge, message));
        }
        Ok(())
    }
}
