//! Removing many entries. As in Hazelcast, clearing spares those that are locked, whoever holds the
//! lock, and a predicate spares none.

use larder_engine::Map;

use super::parts_of;
use super::selection::{Pair, Selection};
use crate::event::Kind;
use crate::hazelcast::catalog::{Caller, Walk};
use crate::hazelcast::fault::Fault;
use crate::hazelcast::query::Predicate;
use crate::hazelcast::session::place;
use crate::hazelcast::wire::{Data, Method, Reader};
use crate::op::{Action, Author, Barrier, Condition, KeyPage, Manner, Op, Outcome};

const EVICT_ALL: Method = 0x011F;
const CLEAR: Method = 0x012D;
const REMOVE_WHERE: Method = 0x013E;

/// Listeners are told of all at once, afterwards.
const UNLESS_LOCKED: Op = Op::By(Author {
    barred_by: Barrier::Anyone,
    manner: Manner::Quiet,
});

pub fn serves(method: Method) -> bool {
    matches!(method, EVICT_ALL | CLEAR | REMOVE_WHERE)
}

/// `fields` are those after the map's name.
pub async fn serve(
    method: Method,
    mut fields: Reader<'_>,
    map: Map,
    caller: &mut Caller,
) -> Result<(), Fault> {
    if method == REMOVE_WHERE {
        return remove_where(fields.read()?, map, caller).await;
    }
    let notice = match clear(map, caller).await? {
        0 => return Ok(()),
        count if method == CLEAR => Kind::Cleared(count),
        count => Kind::AllEvicted(count),
    };
    caller.run(&[Op::Notice(map, notice)]).await.map(drop)
}

/// Returns how many entries went. A partition without locks takes one record.
async fn clear(map: Map, caller: &mut Caller) -> Result<u64, Fault> {
    let steps = |part| [Op::Count(part), UNLESS_LOCKED, Op::Clear(part)];
    let outcomes = caller
        .run(&Vec::from_iter(parts_of(map).flat_map(steps)))
        .await?;
    let (mut count, mut with_locks) = (0, Vec::new());
    for (part, [held, _, cleared]) in std::iter::zip(parts_of(map), outcomes.as_chunks().0) {
        match cleared.is_done()? {
            true => count += held.number()? as u64,
            false => with_locks.push(part),
        }
    }

    let mut walk = Walk::of_keys(with_locks);
    while let Some((_, page)) = walk.next(caller).await? {
        let keys = page.keys.iter().map(|key| place(map, Data(key)));
        let ops = keys.flat_map(|key| [UNLESS_LOCKED, Op::Key(key, Action::delete())]);
        let outcomes = caller.run(&Vec::from_iter(ops)).await?.iter();
        count += outcomes
            .filter(|it| matches!(it, Outcome::Key(it) if it.applied))
            .count() as u64;
    }
    Ok(count)
}

/// An entry that is written meanwhile is judged again.
async fn remove_where(predicate: Data<'_>, map: Map, caller: &mut Caller) -> Result<(), Fault> {
    let mut selection = Selection::near(map, Some(Predicate::parse_filter(predicate.0)?), &[])?;
    while let Some(mut pairs) = selection.next(caller).await? {
        while !pairs.is_empty() {
            let changed = remove_unchanged(pairs, map, caller).await?;
            pairs = selection.choose(changed, caller).await?;
        }
    }
    Ok(())
}

/// Returns the others, as they are now.
async fn remove_unchanged(
    pairs: Vec<Pair>,
    map: Map,
    caller: &mut Caller,
) -> Result<KeyPage, Fault> {
    let ops = pairs.iter().map(|(key, bytes)| {
        let (when, fetch) = (Condition::Value { bytes, equal: true }, false);
        Op::Key(place(map, Data(key)), Action::Delete { when, fetch })
    });
    let outcomes = caller.run(&Vec::from_iter(ops)).await?.iter();
    let has_changed = outcomes.map(|it| matches!(it, Outcome::Key(it) if !it.applied));
    let mut changed = KeyPage::default();
    for ((key, _), _) in std::iter::zip(pairs, Vec::from_iter(has_changed)).filter(|it| it.1) {
        if let Some(value) = caller.act_on(place(map, Data(&key)), Action::Look).await? {
            changed.keys.push(key);
            changed.values.push(Vec::from(value).into());
        }
    }
    Ok(changed)
}
