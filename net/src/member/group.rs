//! What a group of ops may write, worked out first so that it cannot run out of room half way.

use std::collections::HashMap;

use larder_engine::{Error, Intent, Key, Store, Timestamp};

use super::MemberOptions;
use super::execute::Halt;
use crate::op::{Action, Edit, Op, Refusal};

pub struct Cost {
    /// `None` if the group only reads.
    pub intent: Option<Intent>,
    pub bytes: u64,
}

/// The most that each key's value may have grown to, by map number and key.
type Sizes<'a> = HashMap<(u16, &'a [u8]), usize>;

impl Cost {
    pub fn of(
        ops: &[Op],
        store: &mut Store,
        options: &MemberOptions,
        now: Timestamp,
    ) -> Result<Self, Halt> {
        let rewrites_values = ops.iter().any(|op| {
            matches!(
                op,
                Op::Key(
                    _,
                    Action::Edit(_) | Action::Step(_) | Action::Expire { .. } | Action::Copy { .. }
                )
            )
        });
        let mut sizes = Sizes::new();
        let mut cost = Self {
            intent: None,
            bytes: 0,
        };
        for op in ops {
            let Op::Key(key, action) = op else {
                // A message must not be published twice, as it would if the group started over.
                if matches!(op, Op::Clear(_) | Op::Publish { .. }) {
                    cost.intent.get_or_insert(Intent::Delete);
                }
                continue;
            };
            let (target, value_bytes) = match action {
                Action::Get | Action::Touch | Action::Peek | Action::Watch | Action::Require(_) => {
                    continue;
                }
                Action::Delete { .. } => {
                    cost.intent.get_or_insert(Intent::Delete);
                    cost.bytes += Store::bytes_to_write(key, 0);
                    continue;
                }
                Action::Put { value, .. } => {
                    store.check_sizes(key, value.len())?;
                    (key, value.len())
                }
                Action::Expire { .. } => (key, size_of(key, &sizes, store, now)?),
                Action::Copy { to, .. } => (to, size_of(key, &sizes, store, now)?),
                Action::Step(step) => (key, step.unbounded().result_bytes_max(0)),
                // It will be refused, whatever the key holds.
                Action::Edit(edit @ Edit::Overwrite { .. })
                    if edit.result_bytes_max(0) > options.value_bytes_max =>
                {
                    continue;
                }
                Action::Edit(edit) => {
                    let old_bytes = size_of(key, &sizes, store, now)?;
                    (
                        key,
                        edit.result_bytes_max(old_bytes)
                            .min(options.value_bytes_max),
                    )
                }
            };
            if rewrites_values {
                let size = sizes
                    .entry((target.map_number(), target.bytes()))
                    .or_default();
                *size = value_bytes.max(*size);
            }
            cost.intent = Some(Intent::Write);
            cost.bytes += Store::bytes_to_write(target, value_bytes);
        }
        Refusal::check_size(
            "a transaction",
            cost.bytes as usize,
            options.request_bytes_max(),
        )?;
        Ok(cost)
    }
}

fn size_of(key: &Key, sizes: &Sizes, store: &mut Store, now: Timestamp) -> Result<usize, Halt> {
    let stored = match store.entry(*key, now) {
        // The op itself will be refused.
        Err(Error::Damaged(_)) => 0,
        entry => entry?.found().map_or(0, |found| found.value_bytes),
    };
    Ok(sizes
        .get(&(key.map_number(), key.bytes()))
        .map_or(stored, |&size| size.max(stored)))
}
