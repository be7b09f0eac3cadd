use std::collections::BTreeMap;

use serde_bytes::Bytes;

use super::*;
use crate::cp::{Caller, CounterCall, LatchCall, LockCall, ReferenceCall, SemaphoreCall};
use crate::encode;

const ME: MemberId = MemberId(0);
const TERM: u64 = 1;
const LIFETIME: Duration = Duration::from_secs(60);

/// One member's machine, which goes through a snapshot after every round.
#[derive(Default)]
struct Subject {
    machine: Machine,
    batches: u64,
    uids: u128,
    answers: BTreeMap<Ticket, Answer>,
}

impl Subject {
    fn apply(&mut self, round: &Round, term: u64) {
        let news = self.machine.apply(round, term, &[ME].into(), ME);
        if let Some((batch, progress)) = news.batch {
            for (place, answer) in progress.into_iter().enumerate() {
                (self.answers).extend(answer.map(|it| (Ticket { batch, place }, it)));
            }
        }
        self.answers.extend(news.ended_waits);
        self.machine = postcard::from_bytes(&encode(&self.machine)).unwrap();
    }

    fn round_of(&mut self, call: Call) -> Round {
        self.batches += 1;
        let id = BatchId {
            count: self.batches,
            ..BatchId::default()
        };
        let calls = encode(&call).into();
        Round {
            batches: vec![Batch { id, calls }],
            ..Round::default()
        }
    }

    fn send(&mut self, call: Call) -> Ticket {
        let round = self.round_of(call);
        self.apply(&round, TERM);
        let batch = round.batches[0].id;
        Ticket { batch, place: 0 }
    }

    fn answer(&self, ticket: Ticket) -> Progress {
        self.answers.get(&ticket).cloned()
    }

    fn call(&mut self, call: Call) -> Answer {
        let ticket = self.send(call);
        self.answer(ticket).expect("it does not wait")
    }

    fn number(&mut self, call: Call) -> i64 {
        self.call(call).unwrap().number()
    }

    fn flag(&mut self, call: Call) -> bool {
        self.call(call).unwrap().flag()
    }

    fn pass(&mut self, seconds: u64) {
        self.apply(&seconds_in(TERM, seconds), TERM);
    }

    fn session(&mut self) -> SessionId {
        let (owner, lifetime) = ("test", LIFETIME);
        SessionId(self.number(Call::OpenSession { owner, lifetime }))
    }

    fn caller(&mut self, session: impl Into<Option<SessionId>>, thread: i64) -> Caller {
        self.uids += 1;
        Caller {
            session: session.into(),
            thread,
            uid: self.uids,
        }
    }

    fn lock(&mut self, session: SessionId, patience: Option<u64>) -> Call<'static> {
        let (caller, patience) = (self.caller(session, 1), patience.map(Duration::from_secs));
        Call::Lock("door", LockCall::Acquire(caller, patience))
    }

    fn take_lock(&mut self, session: SessionId) -> i64 {
        let call = self.lock(session, Some(0));
        self.number(call)
    }

    fn await_lock(&mut self, session: SessionId, patience: Option<u64>) -> Ticket {
        let call = self.lock(session, patience);
        self.send(call)
    }

    fn unlock(&mut self, session: SessionId) -> Answer {
        let caller = self.caller(session, 1);
        self.call(Call::Lock("door", LockCall::Release(caller)))
    }

    fn acquire(&mut self, session: impl Into<Option<SessionId>>, permits: u32) -> Ticket {
        let caller = self.caller(session, 1);
        self.send(seats(SemaphoreCall::Acquire(caller, permits, None)))
    }

    fn release(&mut self, session: impl Into<Option<SessionId>>, permits: u32) -> Answer {
        let caller = self.caller(session, 2);
        self.call(seats(SemaphoreCall::Release(caller, permits)))
    }

    fn available(&mut self) -> i64 {
        self.number(seats(SemaphoreCall::Available))
    }
}

fn seconds_in(term: u64, seconds: u64) -> Round {
    Round {
        term,
        elapsed: Duration::from_secs(seconds),
        ..Round::default()
    }
}

fn seats(call: SemaphoreCall) -> Call<'static> {
    Call::Semaphore("seats", call)
}

fn gate(call: LatchCall) -> Call<'static> {
    Call::Latch("gate", call)
}

const GRANTED: Progress = Some(Ok(Outcome::Flag(true)));

#[test]
fn a_counter_starts_at_zero_and_wraps() {
    let mut it = Subject::default();
    let count = |call| Call::Counter("count", call);
    assert_eq!(it.number(count(CounterCall::GetAndSet(i64::MAX))), 0);
    assert_eq!(it.number(count(CounterCall::AddAndGet(1))), i64::MIN);
    assert_eq!(it.number(count(CounterCall::GetAndAdd(i64::MIN))), i64::MIN);
    let swap = |expected, new| count(CounterCall::CompareAndSet { expected, new });
    assert_eq!(
        [swap(1, 5), swap(0, 7)].map(|call| it.flag(call)),
        [false, true]
    );
    assert_eq!(it.number(count(CounterCall::Get)), 7);
}

#[test]
fn a_batch_is_applied_once_however_often_and_late_it_comes() {
    let mut it = Subject::default();
    let add = Call::Counter("count", CounterCall::AddAndGet(1));
    let [first, second] = [add; 2].map(|call| it.round_of(call));
    let mut stranger = it.round_of(add);
    stranger.batches[0].id.member = MemberId(9);
    for round in [&first, &first, &second, &first, &second, &stranger] {
        it.apply(round, TERM);
    }
    let (_, progress) = it.machine.last_batch(ME).unwrap();
    assert_eq!(progress, [Some(Ok(Outcome::Number(2)))]);
    assert_eq!(it.number(add), 3);
}

#[test]
fn a_reference_tells_nothing_from_no_bytes() {
    let mut it = Subject::default();
    let cell = |call| Call::Reference("cell", call);
    let swap = |expected, new| cell(ReferenceCall::CompareAndSet { expected, new });
    let (empty, jam) = (Some(Bytes::new(b"")), Some(Bytes::new(b"jam")));
    let swaps = [
        swap(empty, jam),
        swap(None, empty),
        swap(None, jam),
        swap(empty, jam),
    ];
    assert_eq!(swaps.map(|call| it.flag(call)), [false, true, false, true]);
    let old = it.call(cell(ReferenceCall::GetAndSet(None))).unwrap();
    assert_eq!(old.value().unwrap(), b"jam");
    assert!(it.flag(cell(ReferenceCall::Contains(None))));
}

#[test]
fn a_lock_is_reentrant_and_goes_to_its_waiters_in_order_with_rising_fences() {
    let mut it = Subject::default();
    let [a, b, c] = [(); 3].map(|()| it.session());
    let fence = it.take_lock(a);
    assert_eq!([it.take_lock(a), it.take_lock(b)], [fence, 0]);
    let waits = [c, b].map(|session| it.await_lock(session, None));
    assert_eq!(it.unlock(b), Err(Failure::NotHolder));
    assert_eq!(it.answer(waits[1]), Some(Err(Failure::WaitCancelled)));
    let last = it.await_lock(b, None);
    assert!(it.unlock(a).unwrap().flag() && it.answer(waits[0]).is_none());
    assert!(!it.unlock(a).unwrap().flag() && it.answer(last).is_none());
    it.unlock(c).unwrap();
    let fences = [waits[0], last].map(|wait| it.answer(wait).unwrap().unwrap().number());
    assert!(0 < fence && fence < fences[0] && fences[0] < fences[1]);
}

#[test]
fn a_resent_call_keeps_its_place_and_then_its_result() {
    let mut it = Subject::default();
    let [a, b, c] = [(); 3].map(|()| it.session());
    it.take_lock(a);
    let call = it.lock(b, None);
    let (first, other, again) = (it.send(call), it.await_lock(c, None), it.send(call));
    let release = Call::Lock("door", LockCall::Release(it.caller(a, 1)));
    assert_eq!([it.flag(release), it.flag(release)], [false; 2]);
    let granted = Some(it.call(call));
    assert_eq!(
        [first, again, other].map(|wait| it.answer(wait)),
        [granted.clone(), granted, None]
    );
    assert!(!it.unlock(b).unwrap().flag());
}

#[test]
fn a_late_twin_of_an_old_call_acquires_nothing() {
    let mut it = Subject::default();
    let session = it.session();
    let call = it.lock(session, None);
    it.send(call);
    it.unlock(session).unwrap();
    it.send(call);
    assert_eq!(
        it.call(Call::Lock("door", LockCall::Holder)),
        Ok(Outcome::Holder(None))
    );
}

#[test]
fn a_wait_runs_out_by_the_logged_time_of_its_own_term_only() {
    let mut it = Subject::default();
    let [a, b] = [(); 2].map(|()| it.session());
    it.take_lock(a);
    let wait = it.await_lock(b, Some(5));
    it.pass(4);
    it.apply(&seconds_in(TERM, 100), TERM + 1);
    assert_eq!(it.answer(wait), None);
    assert_eq!(it.machine.time_to_deadline(), Some(Duration::from_secs(1)));
    it.pass(1);
    assert_eq!(it.answer(wait), Some(Ok(Outcome::Number(0))));
}

#[test]
fn a_silent_session_loses_what_it_holds_to_a_waiter_that_is_alive() {
    let mut it = Subject::default();
    let [dead, also_dead, alive] = [(); 3].map(|()| it.session());
    it.flag(seats(SemaphoreCall::Init(2)));
    let fence = it.take_lock(dead);
    it.acquire(dead, 2);
    let waits = [also_dead, alive].map(|session| it.await_lock(session, None));
    it.pass(59);
    it.call(Call::Heartbeat(alive)).unwrap();
    assert_eq!((it.answer(waits[1]), it.available()), (None, 0));
    it.pass(1);
    assert_eq!(it.answer(waits[0]), Some(Err(Failure::SessionEnded)));
    assert!(it.answer(waits[1]).unwrap().unwrap().number() > fence);
    assert_eq!(
        (it.available(), it.unlock(dead)),
        (2, Err(Failure::SessionEnded))
    );
}

#[test]
fn an_election_gives_every_session_a_new_lifetime() {
    let mut it = Subject::default();
    let session = it.session();
    it.pass(59);
    it.machine.note_election();
    it.pass(59);
    assert_eq!(
        [(); 2].map(|()| it.flag(Call::CloseSession(session))),
        [true, false]
    );
}

#[test]
fn permits_pass_over_a_greedy_waiter_and_only_their_holder_returns_them() {
    let mut it = Subject::default();
    let [a, b, c] = [(); 3].map(|()| it.session());
    assert_eq!(
        [3, 9].map(|count| it.flag(seats(SemaphoreCall::Init(count)))),
        [true, false]
    );
    it.acquire(a, 3);
    let waits = [it.acquire(b, 3), it.acquire(c, 1)];
    assert_eq!(
        [it.release(b, 1), it.release(a, 4)],
        [const { Err(Failure::PermitsNotHeld) }; 2]
    );
    it.release(a, 2).unwrap();
    assert_eq!(
        (waits.map(|wait| it.answer(wait)), it.available()),
        ([None, GRANTED], 1)
    );
    let caller = it.caller(a, 1);
    it.call(seats(SemaphoreCall::Change(caller, 2))).unwrap();
    assert_eq!((it.answer(waits[0]), it.available()), (GRANTED, 0));
}

#[test]
fn permits_without_a_session_are_anyones_and_a_resend_releases_none() {
    let mut it = Subject::default();
    let wait = it.acquire(None, 1);
    let release = seats(SemaphoreCall::Release(it.caller(None, 7), 5));
    assert!(it.call(release).is_ok() && it.call(release).is_ok());
    it.pass(1000);
    assert_eq!((it.answer(wait), it.available()), (GRANTED, 4));
    assert_eq!(it.release(None, i32::MAX as u32), Err(Failure::BadCount));
    let [reducer, drainer] = [(); 2].map(|()| it.caller(None, 1));
    it.call(seats(SemaphoreCall::Change(reducer, -6))).unwrap();
    assert_eq!(
        (
            it.number(seats(SemaphoreCall::Drain(drainer))),
            it.available()
        ),
        (-2, 0)
    );
}

#[test]
fn a_latch_counts_each_call_once_and_in_its_own_round() {
    let mut it = Subject::default();
    let (set, down) = (LatchCall::TrySetCount, |round, uid| LatchCall::CountDown {
        round,
        uid,
    });
    assert_eq!([2, 5].map(|count| it.flag(gate(set(count)))), [true, false]);
    let wait = |uid, patience| gate(LatchCall::Await { uid, patience });
    let waits = [8, 9].map(|uid| it.send(wait(uid, None)));
    for call in [down(1, 1), down(1, 1), down(0, 2)] {
        it.call(gate(call)).unwrap();
    }
    assert_eq!(it.call(gate(down(2, 3))), Err(Failure::FutureRound));
    assert_eq!(it.number(gate(LatchCall::Count)), 1);
    assert!(!it.flag(wait(7, Some(Duration::ZERO))));
    it.call(gate(down(1, 2))).unwrap();
    assert_eq!(waits.map(|wait| it.answer(wait)), [GRANTED; 2]);
    assert!(it.flag(gate(set(1))) && it.flag(wait(8, None)));
    assert_eq!(it.number(gate(LatchCall::Round)), 2);
}

#[test]
fn a_destroyed_object_fails_its_waiters_and_every_later_call() {
    let mut it = Subject::default();
    let wait = it.acquire(None, 1);
    for _ in 0..2 {
        it.call(Call::Destroy(Kind::Semaphore, "seats")).unwrap();
    }
    assert_eq!(it.answer(wait), Some(Err(Failure::Destroyed)));
    assert_eq!(it.release(None, 1), Err(Failure::Destroyed));
    assert_eq!(it.number(Call::Counter("seats", CounterCall::Get)), 0);
}

#[test]
fn a_recovery_frees_everything_and_skips_the_fences_that_it_may_have_lost() {
    let mut it = Subject::default();
    let session = it.session();
    it.take_lock(session);
    let survivor = it.machine.clone();
    it.unlock(session).unwrap();
    let lost_fence = it.take_lock(session);
    it.machine = survivor;
    it.machine.recover(0);
    assert_eq!(
        it.call(Call::Heartbeat(session)),
        Err(Failure::SessionEnded)
    );
    let session = it.session();
    assert!(session.0 > lost_fence && it.take_lock(session) > lost_fence);
}

#[test]
fn full_objects_refuse_to_grow_until_one_is_destroyed_and_locks_go_on() {
    let (mut it, value) = (Subject::default(), vec![0; 22 << 20]);
    for name in ["a", "b", "c"] {
        let set = ReferenceCall::Set(Some(Bytes::new(&value)));
        it.call(Call::Reference(name, set)).unwrap();
    }
    let add = Call::Counter("count", CounterCall::AddAndGet(1));
    assert_eq!(it.call(add), Err(Failure::Full));
    let session = it.session();
    assert!(it.take_lock(session) > 0);
    it.call(Call::Destroy(Kind::Reference, "a")).unwrap();
    assert_eq!(it.number(add), 1);
}

#[test]
fn a_restored_copy_gives_no_session_again() {
    let mut subject = Subject::default();
    subject.session();
    let copy = subject.machine.clone();
    let forgotten = subject.session();

    subject.machine = copy;
    subject.machine.note_election();
    let round = Round {
        date_micros: 1_000_000,
        ..Round::default()
    };
    subject.apply(&round, TERM);
    assert!(subject.session() > forgotten);
}

#[test]
fn a_member_that_missed_the_end_of_a_wait_learns_it_without_asking_again() {
    let mut subject = Subject::default();
    let (holder, waiter) = (subject.session(), subject.session());
    subject.take_lock(holder);
    let call = subject.lock(waiter, None);
    let ticket = subject.send(call);
    assert_eq!(subject.machine.progress_of(&call, ticket), None);

    subject.unlock(holder).unwrap();
    assert_eq!(
        subject.machine.progress_of(&call, ticket),
        subject.answer(ticket)
    );

    subject.machine.receipts = Receipts::default();
    let forgotten = Some(Err(Failure::Unknown));
    assert_eq!(subject.machine.progress_of(&call, ticket), forgotten);
}
