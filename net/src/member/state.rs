//! What lies behind the member's lock, and one attempt at some ops.

use std::sync::Arc;

use larder_engine::{Error, Store};

use super::MemberOptions;
use super::execute::{Execution, Halt};
use super::large::Prepared;
use super::watches::Watches;
use crate::clock::Clock;
use crate::cluster::{Contacts, MemberId, Table};
use crate::event::Events;
use crate::forwarding::Call;
use crate::forwarding::receipt::{self, Past, Receipts};
use crate::names::{Names, Placement};
use crate::op::{Op, Outcomes, Refusal};
use crate::replication::{Context, Replication};
use crate::topic::Topics;

/// More would push the first lines out of the cache before they are used.
const PREFETCH_OPS_MAX: usize = 256;

pub struct State {
    pub store: Store,
    pub names: Names,
    pub watches: Watches,
    pub topics: Topics,
    pub events: Events,
    /// Absent on a lone member, which leads everything and has nobody to wait for.
    pub shared: Option<SharedWithPeers>,
}

pub struct SharedWithPeers {
    pub replication: Replication,
    pub receipts: Receipts,
}

impl State {
    pub fn alone(mut store: Store, partitions: u16) -> Self {
        Self {
            names: Names::new(&mut store, partitions),
            store,
            watches: Watches::default(),
            topics: Topics::default(),
            events: Events::default(),
            shared: None,
        }
    }

    /// From here on, the table says what this member serves.
    pub fn share(
        &mut self,
        me: MemberId,
        table: Arc<Table>,
        contacts: Contacts,
        clock: &dyn Clock,
    ) -> Result<(), Error> {
        self.store.become_replica();
        let receipts = (self.names).open(&mut self.store, receipt::MAP_NAME, Placement::Spread)?;
        self.shared = Some(SharedWithPeers {
            replication: Replication::new(me, table.clone(), contacts.clone(), clock.steady()),
            receipts: Receipts::new(receipts),
        });
        self.replicate(clock, |replication, context| {
            replication.adopt(table, contacts, context);
        });
        Ok(())
    }

    /// Adds an outcome for each op that has none, until one must wait.
    pub fn attempt(
        &mut self,
        ops: &[Op],
        outcomes: &mut Outcomes,
        prepared: Option<Prepared>,
        call: Option<&Call>,
        options: &MemberOptions,
    ) -> Result<(), Halt> {
        let (store, waiting) = (&mut self.store, &ops[outcomes.list.len()..]);
        if waiting.len() > 1 {
            let keys = waiting.iter().take(PREFETCH_OPS_MAX).filter_map(Op::key);
            store.prefetch(keys.copied());
        }
        // Read under the lock, so that time runs in the order that ops do.
        let date = options.clock.wall();
        let mut execution = Execution {
            watches: &mut self.watches,
            topics: &self.topics,
            events: &mut self.events,
            gate: None,
            outcomes,
            prepared,
            call,
            options,
            now: date,
            in_group: false,
        };
        let Some(shared) = &mut self.shared else {
            let done = execution.run(store, &self.names, ops);
            outcomes.needs.log = outcomes.needs.log.max(store.take_observed());
            return done;
        };

        let now = options.clock.steady();
        execution.gate = Some(shared.replication.gate(now));
        let done = match call {
            Some(call) => serve(
                call,
                &mut execution,
                &mut shared.receipts,
                store,
                &self.names,
                ops,
            ),
            None => execution.run(store, &self.names, ops),
        };
        let gate = execution.gate.expect("it was put there");
        let observed = store.take_observed();
        let needs = &mut execution.outcomes.needs;
        needs.log = needs.log.max(observed);
        let mut context = Context {
            store,
            names: &mut self.names,
            topics: &self.topics,
            now,
            date,
        };
        gate.close(observed, needs, &mut context);
        done
    }

    #[inline]
    pub fn pass_on_events(&mut self) {
        let replication = self.shared.as_mut().map(|shared| &mut shared.replication);
        self.events.pass_on(&mut self.store, replication);
    }

    /// Does nothing on a lone member.
    #[inline]
    pub fn replicate<T>(
        &mut self,
        clock: &dyn Clock,
        work: impl FnOnce(&mut Replication, &mut Context) -> T,
    ) -> Option<T> {
        let shared = self.shared.as_mut()?;
        let mut context = Context {
            store: &mut self.store,
            names: &mut self.names,
            topics: &self.topics,
            now: clock.steady(),
            date: clock.wall(),
        };
        Some(work(&mut shared.replication, &mut context))
    }
}

/// Carries out a call, unless that has been done before.
fn serve(
    call: &Call,
    execution: &mut Execution,
    receipts: &mut Receipts,
    store: &mut Store,
    names: &Names,
    ops: &[Op],
) -> Result<(), Halt> {
    let gate = execution.gate.as_mut().expect("a call has a gate");
    if gate.enter(call.ticket.partition) != Some(call.epoch) {
        return Err(Halt::Elsewhere);
    }
    // A write that is lost with its receipt can be made again. A message has already been heard.
    let may_repeat_a_message = call.ticket.is_resend
        && gate.may_have_forgotten(call.ticket.partition)
        && ops.iter().any(|op| matches!(op, Op::Publish { .. }));
    let now = execution.now;
    match receipts.look_up(call, ops, store, now) {
        Past::Nothing if may_repeat_a_message => {
            execution.outcomes.refuse(ops.len(), Refusal::Unknown);
            return Ok(());
        }
        Past::Nothing => {}
        Past::Unservable => return Err(Halt::Elsewhere),
        Past::Served(first) => {
            execution.outcomes.append(first);
            return Ok(());
        }
    }
    let end_before = store.end();
    let done = execution.run(store, names, ops);
    let has_messages = execution.gate.as_ref().is_some_and(|it| it.has_messages());
    if store.end() > end_before || has_messages {
        // This fails only in a store that has stopped, where the writes never become safe.
        let _ = receipts.keep(call, ops, execution.outcomes, store, now);
    }
    done
}
