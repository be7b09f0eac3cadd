//! Semaphores. Permits acquired with a session are that session's, and return when it ends.
//! Those acquired without one are nobody's, and anyone may release any number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::waits::Turn;
use super::{Machine, named};
use crate::cp::round::Ticket;
use crate::cp::{Answer, Caller, Failure, Kind, Outcome, SemaphoreCall, SessionId};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Semaphore {
    is_initialized: bool,
    pub available: i64,
    pub held: BTreeMap<SessionId, i64>,
}

impl Machine {
    pub(super) fn call_semaphore(
        &mut self,
        name: &str,
        call: SemaphoreCall,
        ticket: Ticket,
    ) -> Result<Option<Outcome>, Failure> {
        let act = |machine: &mut Self| {
            let turn = named(&mut machine.semaphores, name).act(call);
            machine.share_permits(name);
            turn
        };
        match call {
            SemaphoreCall::Available => {
                let available = self.semaphores.get(name).map_or(0, |it| it.available);
                Ok(Some(Outcome::Number(available)))
            }
            SemaphoreCall::Init(permits) => {
                let answer = named(&mut self.semaphores, name).init(permits);
                self.share_permits(name);
                answer.map(Some)
            }
            SemaphoreCall::Acquire(caller, ..)
            | SemaphoreCall::Release(caller, _)
            | SemaphoreCall::Drain(caller)
            | SemaphoreCall::Change(caller, _) => {
                self.once((Kind::Semaphore, name), caller, ticket, act)
            }
        }
    }

    /// In the order of arrival, passing over those who want too many.
    pub(super) fn share_permits(&mut self, name: &str) {
        let semaphore = named(&mut self.semaphores, name);
        if semaphore.available > 0 {
            let served = (self.queues).take(Kind::Semaphore, name, |waiter| {
                semaphore.give(waiter.caller, waiter.permits.into())
            });
            for waiter in served {
                self.end_wait(waiter, Ok(Outcome::Flag(true)));
            }
        }
    }
}

impl Semaphore {
    /// Says whether any such session held permits.
    pub fn take_back(&mut self, is_over: impl Fn(SessionId) -> bool) -> bool {
        let freed = self.held.extract_if(.., |&session, _| is_over(session));
        let permits: i64 = freed.map(|(_, permits)| permits).sum();
        self.available += permits;
        permits > 0
    }

    fn init(&mut self, permits: u32) -> Answer {
        if self.is_initialized || self.available != 0 {
            return Ok(Outcome::Flag(false));
        }
        self.add(permits.into())?;
        self.is_initialized = true;
        Ok(Outcome::Flag(true))
    }

    fn act(&mut self, call: SemaphoreCall) -> Turn {
        Turn::Now(match call {
            SemaphoreCall::Acquire(_, 0, _) | SemaphoreCall::Release(_, 0) => {
                Err(Failure::BadCount)
            }
            SemaphoreCall::Acquire(caller, permits, patience) => {
                if !self.give(caller, permits.into()) {
                    return Turn::Wait { permits, patience };
                }
                Ok(Outcome::Flag(true))
            }
            SemaphoreCall::Release(caller, permits) => self.release(caller, permits.into()),
            SemaphoreCall::Drain(caller) => {
                let drained = self.available;
                if drained > 0 {
                    self.give(caller, drained);
                }
                self.available = 0;
                Ok(Outcome::Number(drained))
            }
            SemaphoreCall::Change(_, delta) => self.add(delta.into()).map(|()| {
                self.is_initialized |= delta != 0;
                Outcome::Done
            }),
            SemaphoreCall::Init(_) | SemaphoreCall::Available => unreachable!("it has no caller"),
        })
    }

    fn give(&mut self, caller: Caller, permits: i64) -> bool {
        let has_enough = self.available >= permits;
        if has_enough {
            self.available -= permits;
            if let Some(session) = caller.session {
                *self.held.entry(session).or_default() += permits;
            }
        }
        has_enough
    }

    fn release(&mut self, caller: Caller, permits: i64) -> Answer {
        let Some(session) = caller.session else {
            return self.add(permits).map(|()| Outcome::Done);
        };
        let held = self.held.get_mut(&session).filter(|it| **it >= permits);
        let held = held.ok_or(Failure::PermitsNotHeld)?;
        *held -= permits;
        if *held == 0 {
            self.held.remove(&session);
        }
        self.available += permits;
        Ok(Outcome::Done)
    }

    /// Clients count in 32 bits, and what sessions hold may all come back.
    fn add(&mut self, delta: i64) -> Result<(), Failure> {
        let available = self.available + delta;
        let most = available + self.held.values().sum::<i64>();
        if available < i32::MIN.into() || most > i32::MAX.into() {
            return Err(Failure::BadCount);
        }
        self.available = available;
        Ok(())
    }
}
