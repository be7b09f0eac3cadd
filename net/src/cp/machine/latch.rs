//! Latches, which count down to zero and may then be set again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::waits::Turn;
use super::{Machine, named};
use crate::cp::round::Ticket;
use crate::cp::{Caller, Failure, Kind, LatchCall, Outcome};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Latch {
    round: u32,
    pub count: u32,
    /// The calls that have counted in this round.
    uids: BTreeSet<u128>,
}

impl Machine {
    pub(super) fn call_latch(
        &mut self,
        name: &str,
        call: LatchCall,
        ticket: Ticket,
    ) -> Result<Option<Outcome>, Failure> {
        let latch = self.latches.get(name);
        let (current_round, count) = latch.map_or((0, 0), |it| (it.round, it.count));
        Ok(Some(match call {
            LatchCall::Count => Outcome::Number(count.into()),
            LatchCall::Round => Outcome::Number(current_round.into()),
            LatchCall::TrySetCount(new) if new == 0 || new > i32::MAX as u32 => {
                return Err(Failure::BadCount);
            }
            LatchCall::TrySetCount(new) => {
                if count == 0 {
                    let latch = named(&mut self.latches, name);
                    (latch.round, latch.count) = (current_round.wrapping_add(1), new);
                }
                Outcome::Flag(count == 0)
            }
            LatchCall::CountDown { round, .. } if round > current_round => {
                return Err(Failure::FutureRound);
            }
            LatchCall::CountDown { round, uid } => {
                if round == current_round && count > 0 {
                    self.count_down(name, uid);
                }
                Outcome::Done
            }
            LatchCall::Await { uid, patience } => {
                let (caller, permits) = (Caller::awaiting_latch(uid), 0);
                return self.once((Kind::Latch, name), caller, ticket, |_| match count {
                    0 => Turn::Now(Ok(Outcome::Flag(true))),
                    _ => Turn::Wait { permits, patience },
                });
            }
        }))
    }

    fn count_down(&mut self, name: &str, uid: u128) {
        let latch = named(&mut self.latches, name);
        latch.count -= u32::from(latch.uids.insert(uid));
        if latch.count == 0 {
            latch.uids.clear();
            for waiter in self.queues.take(Kind::Latch, name, |_| true) {
                self.end_wait(waiter, Ok(Outcome::Flag(true)));
            }
        }
    }
}
