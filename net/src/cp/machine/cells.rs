//! Counters and references, which never wait and have no owner.

use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};

use super::{Machine, named};
use crate::cp::{CounterCall, Outcome, ReferenceCall};

impl Machine {
    pub(super) fn call_counter(&mut self, name: &str, call: CounterCall) -> Outcome {
        let old = self.counters.get(name).copied().unwrap_or(0);
        let (new, outcome) = match call {
            CounterCall::Get => (old, Outcome::Number(old)),
            CounterCall::GetAndAdd(delta) => (old.wrapping_add(delta), Outcome::Number(old)),
            CounterCall::AddAndGet(delta) => {
                let new = old.wrapping_add(delta);
                (new, Outcome::Number(new))
            }
            CounterCall::GetAndSet(new) => (new, Outcome::Number(old)),
            CounterCall::CompareAndSet { expected, new } if expected == old => {
                (new, Outcome::Flag(true))
            }
            CounterCall::CompareAndSet { .. } => (old, Outcome::Flag(false)),
        };
        if new != old {
            *named(&mut self.counters, name) = new;
        }
        outcome
    }

    pub(super) fn call_reference(&mut self, name: &str, call: ReferenceCall) -> Outcome {
        let old = self.references.get(name).cloned();
        let holds = |value: Option<&Bytes>| old.as_ref().map(|it| Bytes::new(it)) == value;
        let (new, outcome) = match call {
            ReferenceCall::Get => return Outcome::Value(old),
            ReferenceCall::Contains(value) => return Outcome::Flag(holds(value)),
            ReferenceCall::Set(new) => (new, Outcome::Done),
            ReferenceCall::GetAndSet(new) => (new, Outcome::Value(old)),
            ReferenceCall::CompareAndSet { expected, new } if holds(expected) => {
                (new, Outcome::Flag(true))
            }
            ReferenceCall::CompareAndSet { .. } => return Outcome::Flag(false),
        };
        match new {
            Some(new) => *named(&mut self.references, name) = Arc::new(ByteBuf::from(new.to_vec())),
            None => _ = self.references.remove(name),
        }
        outcome
    }
}
