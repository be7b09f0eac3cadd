//! What a client does with each kind of object.

use std::time::Duration;

use larder_net::cp::{
    Answer, Call, CounterCall, Failure, LatchCall, LockCall, Outcome, ReferenceCall, SemaphoreCall,
    SessionId, Value,
};
use tokio::time::sleep;

use super::checker::{Hold, PERMITS};
use super::visitor::Visitor;
use crate::cluster::safety::require;
use crate::cluster::time::{millis, now};
use crate::cluster::violation::Invariant;

const COUNTER: &str = "tickets";
const REFERENCE: &str = "notice";
const LOCK: &str = "door";
const SEATS: &str = "seats";
/// Its permits are taken without a session.
const STOOLS: &str = "stools";
/// Of the holder that dies at the end of each run.
const LAST_LIFETIME: Duration = millis(400);
/// For the rounds that grant a lock and free it, and a slow clock.
const FREEING_DELAY_MAX: Duration = millis(1000);
const ELECTED: &str = "now leads the locks and counters";

#[derive(Debug, Clone, Copy)]
pub enum Habit {
    Draw,
    Swap,
    Lock,
    Sit(&'static str),
    Latch,
}

pub const HABITS: [Habit; 9] = [
    Habit::Draw,
    Habit::Draw,
    Habit::Draw,
    Habit::Swap,
    Habit::Lock,
    Habit::Lock,
    Habit::Sit(SEATS),
    Habit::Sit(STOOLS),
    Habit::Latch,
];

impl Visitor {
    pub(super) async fn indulge(&mut self, habit: Habit) {
        match habit {
            Habit::Draw => {
                for _ in 0..self.random.within(1..5) {
                    _ = self.draw().await;
                }
            }
            Habit::Swap => self.swap().await,
            Habit::Lock => self.lock().await,
            Habit::Sit(name) => self.sit(name).await,
            Habit::Latch => self.latch().await,
        }
    }

    /// One try at the counter's next number, which the checker sees.
    pub async fn draw(&mut self) -> Result<i64, Failure> {
        let member = self.random.pick(self.world.members().as_slice());
        self.draw_through(member).await
    }

    pub async fn draw_through(&mut self, member: usize) -> Result<i64, Failure> {
        let floor = self.world.objects().highest_count;
        self.world.objects().increments += 1;
        let call = Call::Counter(COUNTER, CounterCall::AddAndGet(1));
        let drawn = self.ask(member, call).await.map(Outcome::number);
        match drawn {
            Ok(number) => self.check(|it| it.see_number(number, floor)),
            Err(Failure::Unknown) => {}
            Err(_) => self.world.objects().increments -= 1,
        }
        drawn
    }

    /// Waits for the lock, and says with which fence it is held. The checker sees that too.
    pub async fn acquire(&mut self, session: SessionId, patience: Option<Duration>) -> Answer {
        let (caller, floor) = (
            self.caller(Some(session), 1),
            self.world.objects().highest_fence,
        );
        let answer = (self.insist(Call::Lock(LOCK, LockCall::Acquire(caller, patience)))).await;
        if let Ok(Outcome::Number(fence @ 1..)) = answer {
            let hold = Hold {
                object: LOCK,
                session: caller.session,
                count: 1,
            };
            self.check(|it| it.see_fence(fence, floor));
            self.check(|it| it.see_acquired(token_of(session), hold, 1));
        }
        answer
    }

    pub async fn release(&mut self, session: SessionId) -> Answer {
        self.world.objects().see_releasing(token_of(session));
        let caller = self.caller(Some(session), 1);
        self.insist(Call::Lock(LOCK, LockCall::Release(caller)))
            .await
    }

    /// Nobody else may be calling. The counter has lost nothing, and all that was held comes back.
    pub async fn take_stock(&mut self) {
        let floor = self.world.objects().highest_count;
        let count = self.number(Call::Counter(COUNTER, CounterCall::Get)).await;
        self.check(|it| it.see_count(count, floor));
        self.read_reference().await;
        self.outlive_a_holder().await;
        for name in [SEATS, STOOLS] {
            self.init(name).await;
            let deadline = now() + Duration::from_secs(30);
            while let left @ ..PERMITS = self.available(name).await {
                if now() > deadline {
                    let detail = format!("only {left} of the {PERMITS} {name} came back");
                    self.world.fail(Invariant::Exclusive.broken(detail)).await;
                }
                sleep(millis(200)).await;
            }
        }
    }

    async fn outlive_a_holder(&mut self) {
        let heir = self.open_session(Duration::from_secs(600)).await;
        let died_at = loop {
            let mortal = self.open_session(LAST_LIFETIME).await;
            if self.acquire(mortal.id, None).await.is_ok() {
                break now();
            }
        };
        let elections = self.world.count(ELECTED);
        let acquired = self.acquire(heir.id, None).await;
        let waited = now() - died_at;
        let is_prompt = waited < LAST_LIFETIME + FREEING_DELAY_MAX;
        let is_excused = self.world.count(ELECTED) > elections;
        self.check(|_| {
            require(
                acquired.is_ok() && (is_prompt || is_excused),
                Invariant::Live,
                || format!("a dead holder's lock gave {acquired:?} after {waited:?}"),
            )
        });
        self.session = Some(heir);
        self.leave().await;
    }

    async fn swap(&mut self) {
        let Some(old) = self.read_reference().await else {
            return self.replace(None, 1).await;
        };
        self.replace(Some(&old), decode(&old).0 + 1).await;
    }

    async fn read_reference(&mut self) -> Option<Vec<u8>> {
        let floor = self.world.objects().highest_version;
        let read = self.insist(Call::Reference(REFERENCE, ReferenceCall::Get));
        let value = read.await.expect("nothing refuses a read").value();
        let (version, writer) = value.as_deref().map_or((0, 0), decode);
        self.check(|it| it.see_version(version, writer, floor));
        value
    }

    async fn replace(&mut self, old: Option<&[u8]>, version: u64) {
        let writer = self.world.objects().token();
        let new = [version, writer].map(u64::to_le_bytes).concat();
        let (expected, new) = (old.map(Value::new), Some(Value::new(&new)));
        let call = Call::Reference(REFERENCE, ReferenceCall::CompareAndSet { expected, new });
        if self.ask_anyone(call).await == Ok(Outcome::Flag(true)) {
            self.check(|it| it.see_version(version, writer, 0));
        }
    }

    async fn lock(&mut self) {
        let session = self.session_id().await;
        let patience = self.random.pick(&[None, Some(0), Some(300)]).map(millis);
        let asked_at = now();
        let acquired = self.acquire(session, patience).await;
        let fence = match self.unless_ended(acquired) {
            Some(Outcome::Number(0)) => return self.require_patience(asked_at, patience),
            Some(outcome) => outcome.number(),
            None => return,
        };
        if self.hold_or_die().await {
            let highest = self.world.objects().highest_fence;
            let released = self.release(session).await;
            if let Some(outcome) = self.unless_ended(released) {
                self.check(|_| {
                    require(
                        !outcome.flag() && highest == fence,
                        Invariant::Exclusive,
                        || format!("{fence} was held twice over, or after {highest} was given"),
                    )
                });
            }
        }
    }

    async fn sit(&mut self, name: &'static str) {
        let session = match name {
            SEATS => Some(self.session_id().await),
            _ => None,
        };
        self.init(name).await;
        let token = self.world.objects().token();
        let (caller, permits) = (self.caller(session, token as i64), self.random.within(1..3));
        let patience = self.random.pick(&[None, Some(0), Some(300)]).map(millis);
        let (call, asked_at) = (
            SemaphoreCall::Acquire(caller, permits as u32, patience),
            now(),
        );
        let acquired = self.insist(Call::Semaphore(name, call)).await;
        match self.unless_ended(acquired).map(Outcome::flag) {
            Some(true) => {}
            Some(false) => return self.require_patience(asked_at, patience),
            None => return,
        }
        let hold = Hold {
            object: name,
            session,
            count: permits as i64,
        };
        self.check(|it| it.see_acquired(token, hold, PERMITS));
        self.available(name).await;
        if session.is_none() || self.hold_or_die().await {
            self.world.objects().see_releasing(token);
            let call = SemaphoreCall::Release(self.caller(session, caller.thread), permits as u32);
            let released = self.insist(Call::Semaphore(name, call)).await;
            self.unless_ended(released);
        }
    }

    /// It works once, so repeats are harmless here.
    async fn init(&mut self, name: &str) {
        _ = (self.insist(Call::Semaphore(name, SemaphoreCall::Init(PERMITS as u32)))).await;
    }

    async fn available(&mut self, name: &str) -> i64 {
        let left = (self.number(Call::Semaphore(name, SemaphoreCall::Available))).await;
        self.check(|_| {
            require((0..=PERMITS).contains(&left), Invariant::Exclusive, || {
                format!("{left} of the {PERMITS} {name} are available")
            })
        });
        left
    }

    /// It opens for whoever waits, and only at the second count, however often the first is sent.
    async fn latch(&mut self) {
        let name = format!("gate{}", self.world.objects().token());
        let set = self.ask_anyone(Call::Latch(&name, LatchCall::TrySetCount(2)));
        if set.await.is_err() {
            return;
        }
        let [first, second, uid] = [(); 3].map(|()| self.caller(None, 0).uid);
        let (mut waiter, awaited) = (self.world.visitor(), name.clone());
        waiter.patience = self.patience;
        let waiting = tokio::spawn(async move {
            let patience = None;
            (waiter.insist(Call::Latch(&awaited, LatchCall::Await { uid, patience }))).await
        });
        let count_down = |uid| Call::Latch(&name, LatchCall::CountDown { round: 1, uid });
        for _ in 0..2 {
            _ = self.insist(count_down(first)).await;
        }
        let count = self.number(Call::Latch(&name, LatchCall::Count)).await;
        let was_shut = count == 1 && !waiting.is_finished();
        _ = self.insist(count_down(second)).await;
        let opened = waiting.await.expect("a panic ends the run");
        self.check(|_| {
            require(
                was_shut && opened == Ok(Outcome::Flag(true)),
                Invariant::Linearizable,
                || format!("{name} stood at {count} after one of two counts, and gave {opened:?}"),
            )
        });
    }

    async fn number(&mut self, call: Call<'_>) -> i64 {
        let answer = self.insist(call).await;
        answer.expect("nothing refuses a read").number()
    }

    async fn session_id(&mut self) -> SessionId {
        if self.session.is_none() {
            let lifetime = millis(self.random.pick(&[900, 1800, 3000]));
            self.session = Some(self.open_session(lifetime).await);
        }
        self.session.as_ref().expect("it was just opened").id
    }

    /// Says whether it is still alive.
    async fn hold_or_die(&mut self) -> bool {
        sleep(millis(self.random.pick(&[0, 20, 300]))).await;
        if self.random.one_in(10) {
            self.world.journal().count("a holder died");
            self.session = None;
        }
        self.session.is_some()
    }

    /// The end of its session is the only failure that a well-behaved client may meet.
    fn unless_ended(&mut self, answer: Answer) -> Option<Outcome> {
        match (&answer, self.session.take_if(|_| answer.is_err())) {
            (Ok(_), _) => {}
            (Err(Failure::SessionEnded), Some(session)) => {
                self.check(|it| it.see_session_ended(session.id));
            }
            (Err(failure), _) => {
                let violation =
                    Invariant::Exclusive.broken(format!("a client was told: {failure}"));
                self.world.journal().violate(violation);
            }
        }
        answer.ok()
    }

    fn require_patience(&self, asked_at: Duration, patience: Option<Duration>) {
        let waited = now() - asked_at;
        self.check(|_| {
            require(
                patience.is_some_and(|it| waited.mul_f64(1.05) >= it),
                Invariant::Live,
                || format!("a wait of {patience:?} ran out after {waited:?}"),
            )
        });
    }
}

/// A session has one hold of the lock at a time. Its id is far above the checker's own tokens.
fn token_of(session: SessionId) -> u64 {
    session.0 as u64
}

/// The version, and who wrote it.
fn decode(value: &[u8]) -> (u64, u64) {
    let ([version, writer], []) = value.as_chunks() else {
        panic!("the reference holds {value:?}")
    };
    (u64::from_le_bytes(*version), u64::from_le_bytes(*writer))
}
