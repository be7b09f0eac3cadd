//! Fair, reentrant locks with fences.

use super::Machine;
use super::waits::Turn;
use crate::cp::round::Ticket;
use crate::cp::{Answer, Caller, Failure, Hold, Kind, LockCall, Outcome};

impl Machine {
    pub(super) fn call_lock(
        &mut self,
        name: &str,
        call: LockCall,
        ticket: Ticket,
    ) -> Result<Option<Outcome>, Failure> {
        let lock = (Kind::Lock, name);
        match call {
            LockCall::Acquire(caller, patience) => {
                self.once(lock, caller, ticket, |it| match it.locks.get_mut(name) {
                    None => Turn::Now(it.grant_lock(name, caller)),
                    Some(hold) if is_held_by(hold, caller) => Turn::Now(enter_again(hold)),
                    Some(_) => Turn::Wait {
                        permits: 1,
                        patience,
                    },
                })
            }
            LockCall::Release(caller) => self.once(lock, caller, ticket, |it| {
                Turn::Now(it.release_lock(name, caller))
            }),
            LockCall::Holder => Ok(Some(Outcome::Holder(self.locks.get(name).copied()))),
        }
    }

    /// The lock is free.
    pub(super) fn pass_lock_on(&mut self, name: &str) {
        while !self.locks.contains_key(name)
            && let Some(waiter) = self.queues.take_first(Kind::Lock, name)
        {
            let answer = self.grant_lock(name, waiter.caller);
            self.end_wait(waiter, answer);
        }
    }

    fn grant_lock(&mut self, name: &str, caller: Caller) -> Answer {
        let hold = Hold {
            session: caller.session.ok_or(Failure::SessionEnded)?,
            thread: caller.thread,
            fence: self.new_token(),
            count: 1,
        };
        self.locks.insert(name.into(), hold);
        Ok(Outcome::Number(hold.fence))
    }

    fn release_lock(&mut self, name: &str, caller: Caller) -> Answer {
        let hold = self.locks.get_mut(name).filter(|it| is_held_by(it, caller));
        let hold = hold.ok_or(Failure::NotHolder)?;
        hold.count -= 1;
        let is_still_held = hold.count > 0;
        if !is_still_held {
            self.locks.remove(name);
            self.pass_lock_on(name);
        }
        Ok(Outcome::Flag(is_still_held))
    }
}

fn is_held_by(hold: &Hold, caller: Caller) -> bool {
    Some(hold.session) == caller.session && hold.thread == caller.thread
}

fn enter_again(hold: &mut Hold) -> Answer {
    if hold.count >= i32::MAX as u32 {
        return Err(Failure::BadCount);
    }
    hold.count += 1;
    Ok(Outcome::Number(hold.fence))
}
