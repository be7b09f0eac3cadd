//! Ops and outcomes on the wire. What arrives is checked here, so that the code which runs ops
//! and writes replies can trust it as it trusts a protocol module.

use larder_engine::{Key, Map};

use crate::op::{Action, Fetched, Op, Outcome, Outcomes, Reach, Report, units};
use crate::replication::Breach;

/// Deeper than any protocol nests its groups.
const GROUP_DEPTH_MAX: usize = 4;

/// The numbers of the maps that some ops use.
pub fn maps_of(ops: &[Op]) -> Vec<u16> {
    let mut numbers = Vec::new();
    for op in ops {
        match op {
            Op::Key(key, Action::Copy { to, .. }) => {
                numbers.extend([key.map_number(), to.map_number()]);
            }
            Op::Key(key, _) => numbers.push(key.map_number()),
            Op::Count(map) | Op::Clear(map) | Op::Scan { map, .. } | Op::Notice(map, _) => {
                numbers.push(map.number())
            }
            Op::Publish { .. } | Op::Group { .. } | Op::By(_) => {}
        }
    }
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// `maps` has our map for each of the caller's numbers.
pub fn decode_ops<'a>(
    frame: &'a [u8],
    partition: u16,
    maps: &[(u16, Map)],
) -> Result<Vec<Op<'a>>, Breach> {
    let mut ops: Vec<Op> = postcard::from_bytes(frame)?;
    let is_sound = ops.iter_mut().all(|op| translate(op, maps).is_some())
        && !ops.is_empty()
        && is_nested(&ops, GROUP_DEPTH_MAX)
        && units(&ops).all(|unit| Reach::of(unit) == Reach::One(partition));
    match is_sound {
        true => Ok(ops),
        false => Err(Breach::Malformed("a call's ops do not fit it")),
    }
}

fn translate<'a>(op: &mut Op<'a>, maps: &[(u16, Map)]) -> Option<()> {
    let ours = |number| Some(maps.iter().find(|(theirs, _)| *theirs == number)?.1);
    let translate_key = |key: &mut Key<'a>| {
        let map = ours(key.map_number()).filter(|map| key.partition() < map.partitions())?;
        *key = map.key_in(key.partition(), key.bytes());
        Some(())
    };
    match op {
        Op::Key(key, Action::Copy { to, .. }) => translate_key(key).and(translate_key(to)),
        Op::Key(key, _) => translate_key(key),
        Op::Count(map) | Op::Clear(map) | Op::Scan { map, .. } | Op::Notice(map, _) => {
            let whole = ours(map.number())?;
            *map = match map.partition() {
                Some(partition) if partition >= whole.partitions() => return None,
                Some(partition) => whole.only(partition),
                None => whole,
            };
            Some(())
        }
        Op::Publish { .. } | Op::Group { .. } | Op::By(_) => Some(()),
    }
}

/// Whether each group lies within the one around it, and each author has its op.
fn is_nested(mut ops: &[Op], depth_left: usize) -> bool {
    while let Some(first) = ops.split_off_first() {
        let is_sound = match *first {
            Op::Group { len } => {
                let inner = ops.split_off(..len);
                depth_left > 0 && inner.is_some_and(|inner| is_nested(inner, depth_left - 1))
            }
            Op::By(_) => {
                depth_left == GROUP_DEPTH_MAX
                    && matches!(ops.first(), Some(Op::Key(..) | Op::Clear(_)))
            }
            _ => true,
        };
        if !is_sound {
            return false;
        }
    }
    true
}

/// The first `count` outcomes. Returns `None` if some are still pinned in the log.
pub fn encode_outcomes(outcomes: &Outcomes, count: usize) -> Option<Vec<u8>> {
    let copies = serde_bytes::Bytes::new(outcomes.copies_of_first(count));
    postcard::to_stdvec(&(&outcomes.list[..count], copies)).ok()
}

/// The outcomes of the first of `ops`, or of all.
pub fn decode_outcomes(frame: &[u8], ops: &[Op]) -> Option<Outcomes> {
    let (list, copies): (Vec<Outcome>, &serde_bytes::Bytes) = postcard::from_bytes(frame).ok()?;
    let mut ends = units(ops).scan(0, |end, unit| {
        *end += unit.len();
        Some(*end)
    });
    let is_sound = ends.any(|end| end == list.len())
        && std::iter::zip(ops, &list).all(|(op, outcome)| suits(op, outcome, copies));
    is_sound.then(|| Outcomes::new(list, copies.to_vec()))
}

fn suits(op: &Op, outcome: &Outcome, copies: &[u8]) -> bool {
    match (op, outcome) {
        (
            _,
            Outcome::Key(Report {
                value: Some(Fetched::Copied(range)),
                ..
            }),
        ) if copies.get(range.clone()).is_none() => false,
        (_, Outcome::Refused(_) | Outcome::Skipped) => true,
        (Op::Key(_, Action::Watch), _) => matches!(outcome, Outcome::Watching(_)),
        (Op::Key(_, Action::Step(_)), _) => matches!(outcome, Outcome::Stepped(_)),
        (Op::Key(_, Action::Edit(_)), Outcome::Number(_)) => true,
        (Op::Key(..), _) => matches!(outcome, Outcome::Key(_)),
        (Op::Count(_) | Op::Publish { .. }, _) => matches!(outcome, Outcome::Number(_)),
        (Op::Clear(_) | Op::Group { .. } | Op::By(_) | Op::Notice(..), _) => {
            matches!(outcome, Outcome::Done)
        }
        (Op::Scan { values, .. }, Outcome::Keys(page)) => {
            !values || page.values.len() == page.keys.len()
        }
        (Op::Scan { .. }, _) => false,
    }
}
