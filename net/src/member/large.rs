//! Work on a value too large to do under the lock. The op halts, the work is done while the lock is
//! free, and the op is tried again. The result stands if the entry has not changed since.

use bytes::Bytes;
use larder_engine::{Revision, Value};

use super::Member;
use crate::op::{Action, Op, Refusal};

/// The entry that the work starts from.
pub struct Original {
    pub revision: Option<Revision>,
    pub value: Option<Value<'static>>,
}

pub struct Prepared {
    pub based_on: Option<Revision>,
    pub result: Work,
}

pub enum Work {
    /// The new value, and the number to answer with.
    Edited(Value<'static>, Option<i64>),
    /// Whether the op's condition holds.
    Compared(bool),
    /// The value passes its checksum.
    Verified,
}

impl Member {
    pub(super) async fn prepare(
        &self,
        op: &Op<'_>,
        original: Original,
    ) -> Result<Prepared, Refusal> {
        let old = match original.value {
            Some(Value::Large(large)) => Some(self.load(large).await?),
            Some(Value::Small(bytes)) => Some(bytes.into_owned().into()),
            None => None,
        };
        let result = match op.action() {
            Some(Action::Edit(edit)) => {
                let edited = edit.apply(old.as_deref())?;
                Work::Edited(Bytes::from(edited.value).into(), edited.number)
            }
            Some(
                Action::Put { when, .. } | Action::Delete { when, .. } | Action::Require(when),
            ) => Work::Compared(when.holds_of_value(old.as_deref())),
            Some(Action::Expire { .. } | Action::Renew(_) | Action::Copy { .. }) => Work::Verified,
            _ => unreachable!("no other action looks at a large value"),
        };
        Ok(Prepared {
            based_on: original.revision,
            result,
        })
    }
}
