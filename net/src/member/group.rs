//! Looking a group of ops over before any is carried out, so that it cannot fail half way for want
//! of room, over a limit, or on a damaged key.

use std::collections::HashMap;

use larder_engine::{Intent, Key, Map, SMALL_VALUE_BYTES_MAX, Store, Timestamp};

use super::MemberOptions;
use super::actions::value_bytes_of;
use super::execute::Halt;
use crate::op::{Action, Condition, Edit, Lock, Op, Refusal};

/// Listing more under the lock would hold up every other client.
const LISTED_KEYS_MAX: u64 = 100_000;

#[derive(Default)]
pub struct Cost {
    /// `None` if the group only reads.
    pub intent: Option<Intent>,
    pub written_bytes: u64,
    pub copied_bytes: usize,
    listed_keys: u64,
}

struct Survey<'a, 's> {
    store: &'s mut Store,
    options: &'s MemberOptions,
    now: Timestamp,
    /// The most that the group may have made of each value so far, by map number and key. Not
    /// kept if no op looks at a value.
    sizes: Option<HashMap<(u16, &'a [u8]), usize>>,
    cost: Cost,
}

impl Cost {
    /// Looking keys up and counting maps also removes what has expired. Inside the group, that
    /// would take room that nobody had reserved.
    pub fn of(
        ops: &[Op],
        store: &mut Store,
        options: &MemberOptions,
        now: Timestamp,
    ) -> Result<Self, Halt> {
        let actions = || ops.iter().filter_map(Op::action);
        let writes =
            actions().any(Action::writes) || ops.iter().any(|op| matches!(op, Op::Clear(_)));
        let sizes = actions().any(uses_value).then(HashMap::new);
        let mut survey = Survey {
            store,
            options,
            now,
            sizes,
            cost: Self::default(),
        };
        for op in ops {
            match *op {
                Op::Key(key, ref action) if writes => survey.add_action(key, action)?,
                Op::Count(map) => survey.add_listing(map, 0)?,
                Op::Scan { map, limit, .. } => survey.add_listing(map, limit)?,
                Op::Clear(_) => _ = survey.cost.intent.get_or_insert(Intent::Delete),
                Op::Key(..)
                | Op::Publish { .. }
                | Op::Group { .. }
                | Op::By(_)
                | Op::Notice(..) => {}
            }
        }
        let written_bytes = survey.cost.written_bytes as usize;
        Refusal::check_size("a transaction", written_bytes, options.request_bytes_max())?;
        Ok(survey.cost)
    }
}

impl<'a> Survey<'a, '_> {
    fn add_listing(&mut self, map: Map, limit: usize) -> Result<(), Halt> {
        self.cost.listed_keys += self.store.len(map, self.now)?.min(limit as u64);
        if self.cost.listed_keys > LISTED_KEYS_MAX {
            return Err(Refusal::TooManyListed(LISTED_KEYS_MAX).into());
        }
        Ok(())
    }

    fn add_action(&mut self, key: Key<'a>, action: &Action<'a>) -> Result<(), Halt> {
        let old_bytes = match action {
            Action::Put {
                when: Condition::Always,
                fetch: false,
                ..
            } => 0,
            _ => self.size_of(key)?,
        };
        if action.fetches() && old_bytes <= SMALL_VALUE_BYTES_MAX {
            self.cost.copied_bytes += old_bytes;
        }
        match action {
            Action::Get
            | Action::Touch
            | Action::Peek
            | Action::Look
            | Action::Watch
            | Action::Require(_) => {}
            Action::Delete { .. } => {
                self.cost.intent.get_or_insert(Intent::Delete);
                self.cost.written_bytes += Store::bytes_to_write(&key, 0);
            }
            Action::Put { value, .. } => {
                self.store.check_sizes(&key, value.len())?;
                self.add_write(key, value.len());
            }
            Action::Expire { .. } | Action::Renew(_) => self.add_write(key, old_bytes),
            Action::Lock(_) => self.add_write(key, Lock::BYTES_MAX),
            Action::Copy { to, .. } => {
                self.size_of(*to)?;
                self.add_write(*to, old_bytes);
            }
            Action::Edit(edit) => self.add_edit(key, edit, old_bytes),
            Action::Step(step) => self.add_edit(key, &step.unbounded(), old_bytes),
        }
        Ok(())
    }

    fn add_edit(&mut self, key: Key<'a>, edit: &Edit, old_bytes: usize) {
        // Whatever the value is by then, such an edit is refused and writes nothing.
        let is_hopeless = matches!(edit, Edit::Overwrite { .. })
            && edit.result_bytes_max(0) > self.options.value_bytes_max;
        if !is_hopeless {
            self.add_write(
                key,
                edit.result_bytes_max(old_bytes)
                    .min(self.options.value_bytes_max),
            );
        }
    }

    fn add_write(&mut self, key: Key<'a>, value_bytes: usize) {
        if let Some(sizes) = &mut self.sizes {
            let size = sizes.entry((key.map_number(), key.bytes())).or_default();
            *size = value_bytes.max(*size);
        }
        self.cost.intent = Some(Intent::Write);
        self.cost.written_bytes += Store::bytes_to_write(&key, value_bytes);
    }

    fn size_of(&mut self, key: Key) -> Result<usize, Halt> {
        let stored = value_bytes_of(&self.store.entry(key, self.now)?);
        let made = self
            .sizes
            .as_ref()
            .and_then(|sizes| sizes.get(&(key.map_number(), key.bytes())));
        Ok(made.map_or(stored, |&made| made.max(stored)))
    }
}

fn uses_value(action: &Action) -> bool {
    action.fetches()
        || matches!(
            action,
            Action::Edit(_)
                | Action::Step(_)
                | Action::Expire { .. }
                | Action::Renew(_)
                | Action::Copy { .. }
        )
}
