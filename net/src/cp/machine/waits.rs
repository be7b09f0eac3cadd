//! Calls that a client may send again, and that may have to wait their turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Machine, Progress, bring_forward, named};
use crate::cp::round::Ticket;
use crate::cp::{Answer, Call, Caller, Failure, Kind, Outcome};

/// A client that is sent from member to member leaves a ticket at each.
const TICKETS_MAX: usize = 16;

/// By object, in the order of arrival. None is empty.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Queues(BTreeMap<Kind, BTreeMap<String, VecDeque<Waiter>>>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waiter {
    pub caller: Caller,
    pub permits: u32,
    gives_up_at: Option<Duration>,
    /// One for each time that it was sent. Any of them may be the one that its client awaits.
    tickets: Vec<Ticket>,
}

/// What a call that is not a resend comes to.
pub enum Turn {
    Now(Answer),
    Wait {
        permits: u32,
        patience: Option<Duration>,
    },
}

impl Machine {
    /// Runs `act` unless the call has been seen before.
    pub(super) fn once(
        &mut self,
        (kind, name): (Kind, &str),
        caller: Caller,
        ticket: Ticket,
        act: impl FnOnce(&mut Self) -> Turn,
    ) -> Result<Option<Outcome>, Failure> {
        if let Some(session) = caller.session {
            self.refresh_session(session)?;
        }
        if let Some(answer) = self.receipts.get(&caller) {
            return answer.map(Some);
        }
        if let Some(waiter) = self.queues.find(kind, name, &caller) {
            if waiter.tickets.len() == TICKETS_MAX {
                let oldest = waiter.tickets.remove(0);
                self.ended_waits.push((oldest, Err(Failure::Unknown)));
            }
            waiter.tickets.push(ticket);
            return Ok(None);
        }
        // Those who await a latch have no thread.
        if kind != Kind::Latch {
            let is_same = |it: &Caller| (it.session, it.thread) == (caller.session, caller.thread);
            for waiter in self.queues.take(kind, name, |it| is_same(&it.caller)) {
                self.end_wait(waiter, Err(Failure::WaitCancelled));
            }
        }
        let answer = match act(self) {
            Turn::Now(answer) => answer,
            Turn::Wait {
                patience: Some(Duration::ZERO),
                ..
            } => Ok(disappointment(kind)),
            Turn::Wait { permits, patience } => {
                let gives_up_at = patience.map(|it| self.now.saturating_add(it));
                if let Some(deadline) = gives_up_at {
                    bring_forward(&mut self.next_timeout, deadline);
                }
                named(self.queues.0.entry(kind).or_default(), name).push_back(Waiter {
                    caller,
                    permits,
                    gives_up_at,
                    tickets: vec![ticket],
                });
                return Ok(None);
            }
        };
        self.receipts.put(&caller, &answer);
        answer.map(Some)
    }

    /// What has become of a call that had to wait.
    pub fn progress_of(&self, call: &Call, ticket: Ticket) -> Progress {
        let queue = call
            .object()
            .into_iter()
            .flat_map(|(kind, name)| self.queues.of(kind, name));
        if queue
            .flat_map(|waiter| &waiter.tickets)
            .any(|it| *it == ticket)
        {
            return None;
        }
        let answer = call.waiter().and_then(|caller| self.receipts.get(&caller));
        Some(answer.unwrap_or(Err(Failure::Unknown)))
    }

    /// It has been taken from its queue.
    pub(super) fn end_wait(&mut self, waiter: Waiter, answer: Answer) {
        self.receipts.put(&waiter.caller, &answer);
        let answers = waiter.tickets.into_iter().map(|it| (it, answer.clone()));
        self.ended_waits.extend(answers);
    }

    pub(super) fn time_out_waits(&mut self) {
        let is_due = |it: &Waiter| it.gives_up_at.is_some_and(|at| at <= self.now);
        for (kind, waiter) in self.queues.take_everywhere(is_due) {
            self.end_wait(waiter, Ok(disappointment(kind)));
        }
        let waiters = self.queues.0.values().flat_map(BTreeMap::values).flatten();
        self.next_timeout = waiters.filter_map(|it| it.gives_up_at).min();
    }
}

impl Queues {
    pub fn of(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Waiter> {
        let queue = self.0.get(&kind).and_then(|queues| queues.get(name));
        queue.into_iter().flatten()
    }

    /// `is_chosen` sees each waiter once, in order.
    pub fn take(
        &mut self,
        kind: Kind,
        name: &str,
        is_chosen: impl FnMut(&Waiter) -> bool,
    ) -> Vec<Waiter> {
        self.change(kind, name, |queue| take_from(queue, is_chosen))
    }

    pub fn take_first(&mut self, kind: Kind, name: &str) -> Option<Waiter> {
        self.change(kind, name, VecDeque::pop_front)
    }

    pub fn take_everywhere(&mut self, is_chosen: impl Fn(&Waiter) -> bool) -> Vec<(Kind, Waiter)> {
        let mut taken = Vec::new();
        for (&kind, queues) in &mut self.0 {
            queues.retain(|_, queue| {
                taken.extend(
                    take_from(queue, &is_chosen)
                        .into_iter()
                        .map(|it| (kind, it)),
                );
                !queue.is_empty()
            });
        }
        taken
    }

    fn find(&mut self, kind: Kind, name: &str, caller: &Caller) -> Option<&mut Waiter> {
        let queue = self.0.get_mut(&kind)?.get_mut(name)?;
        queue.iter_mut().find(|it| it.caller == *caller)
    }

    fn change<T: Default>(
        &mut self,
        kind: Kind,
        name: &str,
        work: impl FnOnce(&mut VecDeque<Waiter>) -> T,
    ) -> T {
        let Some(queues) = self.0.get_mut(&kind) else {
            return T::default();
        };
        let Some(queue) = queues.get_mut(name) else {
            return T::default();
        };
        let result = work(queue);
        if queue.is_empty() {
            queues.remove(name);
        }
        result
    }
}

fn take_from(
    queue: &mut VecDeque<Waiter>,
    mut is_chosen: impl FnMut(&Waiter) -> bool,
) -> Vec<Waiter> {
    let mut taken = Vec::new();
    queue.retain(|waiter| {
        let goes = is_chosen(waiter);
        taken.extend(goes.then(|| waiter.clone()));
        !goes
    });
    taken
}

fn disappointment(kind: Kind) -> Outcome {
    match kind {
        Kind::Lock => Outcome::Number(0),
        _ => Outcome::Flag(false),
    }
}
