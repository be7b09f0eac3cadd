//! The maps and topics that clients have asked for, whether or not they hold anything.

use larder_engine::Map;

use super::{Caller, NAME_BYTES_MAX, Walk};
use crate::encode;
use crate::hazelcast::fault::{Code, Fault};
use crate::op::{Action, Condition, Op, Refusal};

pub const MAP_SERVICE: &str = "hz:impl:mapService";
pub const TOPIC_SERVICE: &str = "hz:impl:topicService";

/// The service and the name that a key of the catalog stands for.
pub fn object_named(key: &[u8]) -> Option<(String, String)> {
    postcard::from_bytes(key).ok()
}

impl Caller {
    pub async fn register(&mut self, service: &str, name: &str) -> Result<(), Fault> {
        Refusal::check_size("a name", name.len(), NAME_BYTES_MAX)?;
        let (objects, key) = (self.catalog.objects, encode(&(service, name)));
        if self.act_on(objects.key(&key), Action::Get).await?.is_some() {
            return Ok(());
        }
        match self
            .act_on(objects.key(&key), Action::put(&[], Condition::Absent))
            .await
        {
            // A full disk must not keep anyone from reading or deleting.
            Err(fault) if [Code::Overload, Code::Hazelcast].contains(&fault.code) => Ok(()),
            other => other.map(drop).map_err(Fault::repeatable),
        }
    }

    pub async fn deregister(&mut self, service: &str, name: &str) -> Result<(), Fault> {
        let key = encode(&(service, name));
        self.act_on(self.catalog.objects.key(&key), Action::delete())
            .await?;
        Ok(())
    }

    /// Each one's service and name.
    pub async fn objects(&mut self) -> Result<Vec<(String, String)>, Fault> {
        let (mut walk, mut objects) = (Walk::of_keys([self.catalog.objects.only(0)]), Vec::new());
        while let Some((_, page)) = walk.next(self).await? {
            objects.extend(page.keys.iter().filter_map(|key| object_named(key)));
        }
        Ok(objects)
    }

    pub async fn destroy_map(&mut self, map: Map) -> Result<(), Fault> {
        let locks = self.member.locks_of(map)?;
        self.run(&[Op::Clear(map), Op::Clear(locks)])
            .await
            .map(drop)
    }
}
