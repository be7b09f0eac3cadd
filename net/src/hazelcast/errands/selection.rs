//! The entries of a map that a predicate chooses.

use std::collections::BTreeSet;

use larder_engine::Map;

use super::parts_of;
use crate::hazelcast::catalog::{Caller, Walk};
use crate::hazelcast::fault::{Code, Fault};
use crate::hazelcast::query::{Entry, Predicate, QueryError};
use crate::hazelcast::session::partition_of;
use crate::hazelcast::wire::Data;
use crate::op::KeyPage;

pub struct Selection {
    walk: Walk,
    predicate: Option<Predicate>,
}

/// A key and its value, which is empty if nothing needed it.
pub type Pair = (Vec<u8>, Vec<u8>);

impl Selection {
    pub fn of_all_keys(map: Map) -> Self {
        Self {
            walk: Walk::of_keys(parts_of(map)),
            predicate: None,
        }
    }

    pub fn new(map: Map, predicate: Option<Data>) -> Result<Self, Fault> {
        let predicate = predicate.map(|Data(it)| Predicate::parse(it)).transpose()?;
        Self::near(map, predicate, &[])
    }

    /// Only in the partitions of some keys, if any are given here or in the predicate.
    pub fn near(map: Map, predicate: Option<Predicate>, keys: &[Data]) -> Result<Self, Fault> {
        if predicate.as_ref().is_some_and(Predicate::is_paging) {
            let message = "a paging predicate works only in keySet, values and entrySet";
            return Err(Fault::new(Code::IllegalArgument, message));
        }
        let named = predicate
            .iter()
            .filter_map(Predicate::partition_keys)
            .flatten();
        let keys = named.map(Vec::as_slice).chain(keys.iter().map(|key| key.0));
        let partitions = BTreeSet::from_iter(keys.map(|key| partition_of(key, map.partitions())));
        let walk = match partitions.is_empty() {
            true => Walk::of_entries(parts_of(map)),
            false => Walk::of_entries(partitions.into_iter().map(|it| map.only(it))),
        };
        Ok(Self { walk, predicate })
    }

    /// Some more of them, perhaps none. Returns `None` at the end.
    pub async fn next(&mut self, caller: &mut Caller) -> Result<Option<Vec<Pair>>, Fault> {
        match self.walk.next(caller).await? {
            Some((_, page)) => self.choose(page, caller).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn choose(&self, page: KeyPage, caller: &mut Caller) -> Result<Vec<Pair>, Fault> {
        choose(page, self.predicate.as_ref(), caller).await
    }

    /// `visit` may be called again for an entry whose schema it lacked.
    pub async fn for_each(
        mut self,
        caller: &mut Caller,
        mut visit: impl FnMut(&Entry) -> Result<(), QueryError>,
    ) -> Result<(), Fault> {
        while let Some(pairs) = self.next(caller).await? {
            for pair in &pairs {
                examine(pair, caller, &mut visit).await?;
            }
        }
        Ok(())
    }
}

pub async fn choose(
    page: KeyPage,
    predicate: Option<&Predicate>,
    caller: &mut Caller,
) -> Result<Vec<Pair>, Fault> {
    let (mut values, mut chosen) = (page.values.into_iter(), Vec::new());
    for key in page.keys {
        let pair = (key, values.next().unwrap_or_default().into_vec());
        let is_chosen = match predicate {
            Some(predicate) => examine(&pair, caller, |entry| predicate.matches(entry)).await?,
            None => true,
        };
        if is_chosen {
            chosen.push(pair);
        }
    }
    Ok(chosen)
}

#[inline]
pub async fn examine<T>(
    (key, value): &Pair,
    caller: &mut Caller,
    mut work: impl FnMut(&Entry) -> Result<T, QueryError>,
) -> Result<T, Fault> {
    let examined = caller.with_schemas(|schemas| {
        work(&Entry {
            key,
            value,
            schemas,
        })
    });
    examined.await
}
