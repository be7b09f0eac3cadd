//! What can be told of ops before they run: where they reach, and what they ask of a log.

use larder_engine::{Map, Store};

use super::{Action, Edit, Hold, Lock, Locking, Op};

/// The partitions that some ops use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    One(u16),
    Several,
}

/// The most that some ops add to a log, as far as their own bytes show. Ordered by weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    Nothing,
    Removal,
    Message,
    Write(u64),
}

impl Reach {
    #[inline]
    pub fn of(ops: &[Op]) -> Self {
        let reaches = ops.iter().filter_map(|op| match op {
            Op::Key(from, Action::Copy { to, .. }) if from.partition() != to.partition() => {
                Some(Self::Several)
            }
            Op::Key(key, _) => Some(Self::One(key.partition())),
            Op::Count(map) | Op::Clear(map) | Op::Scan { map, .. } => Some(Self::of_map(*map)),
            Op::Notice(map, _) => Some(Self::One(map.partition().unwrap_or(0))),
            Op::Publish { .. } => Some(Self::One(0)),
            Op::Group { .. } | Op::By(_) => None,
        });
        let both = |one, other| if one == other { one } else { Self::Several };
        reaches.reduce(both).unwrap_or(Self::One(0))
    }

    fn of_map(map: Map) -> Self {
        match map.partition() {
            Some(partition) => Self::One(partition),
            None if map.partitions() == 1 => Self::One(0),
            None => Self::Several,
        }
    }
}

impl Demand {
    #[inline]
    pub fn of(ops: &[Op]) -> Self {
        let demands = ops.iter().map(|op| match op {
            Op::Key(_, Action::Delete { .. }) | Op::Clear(_) => Self::Removal,
            Op::Key(
                _,
                Action::Lock(Locking {
                    change: Hold::Release,
                    ..
                }),
            ) => Self::Removal,
            Op::Key(key, action) if action.writes() => {
                let value_bytes = match action {
                    Action::Put { value, .. } => value.len(),
                    Action::Edit(Edit::Append(bytes) | Edit::Overwrite { bytes, .. }) => {
                        bytes.len()
                    }
                    Action::Lock(_) => Lock::BYTES_MAX,
                    _ => 0,
                };
                Self::Write(Store::bytes_to_write(key, value_bytes))
            }
            Op::Publish { .. } => Self::Message,
            Op::Key(..)
            | Op::Count(_)
            | Op::Scan { .. }
            | Op::Group { .. }
            | Op::By(_)
            | Op::Notice(..) => Self::Nothing,
        });
        demands.fold(Self::Nothing, |one, other| match (one, other) {
            (Self::Write(one), Self::Write(other)) => Self::Write(one + other),
            _ => one.max(other),
        })
    }
}

/// Each op that is in no group, and each outermost group with its ops.
pub fn units<'s, 'a>(mut ops: &'s [Op<'a>]) -> impl Iterator<Item = &'s [Op<'a>]> {
    std::iter::from_fn(move || ops.split_off(..ops.first()?.extent()))
}
