//! One client of the shared objects: its calls, its resends and its session.

use std::time::Duration;

use larder_net::cp::{Answer, Call, Caller, Failure, SessionId};
use madsim::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::checker::Checker;
use crate::Random;
use crate::cluster::time::{millis, now};
use crate::cluster::violation::{Invariant, Violation};
use crate::cluster::world::World;

/// Far beyond any storm.
const INSISTENCE_MAX: Duration = Duration::from_secs(120);
/// The fastest that a leader's clock runs.
const CLOCK_RATE_MAX: f64 = 1.05;

pub struct Visitor {
    pub(super) world: World,
    pub(super) random: Random,
    pub(super) session: Option<Session>,
    /// How long it waits for one member's answer.
    pub patience: Duration,
}

/// Dropping it stops the heartbeats, as the client's death would.
pub struct Session {
    pub id: SessionId,
    heartbeats: JoinHandle<()>,
}

impl World {
    pub fn visitor(&self) -> Visitor {
        Visitor {
            world: self.clone(),
            random: self.random(),
            session: None,
            patience: Duration::from_secs(20),
        }
    }
}

impl Visitor {
    /// One try, through one member.
    pub async fn ask(&mut self, member: usize, call: Call<'_>) -> Answer {
        let latency = self.world.setup().weather.latency_micros.clone();
        sleep(Duration::from_micros(self.random.within(latency))).await;
        let objects = self.world.member(member).map(|it| it.objects().clone());
        let answer = objects.ok_or(Failure::Unavailable)?.call(call);
        // On its machine, so that a pause holds the answer back and a crash loses it.
        let node = Handle::current().get_node(self.world.machine(member).node);
        let answering = node.expect("it was made").spawn(answer);
        let answered = timeout(self.patience, answering).await;
        let answer = (answered.ok().and_then(Result::ok)).unwrap_or(Err(Failure::Unknown));
        let told = format_args!("through {member}: {call:?} -> {answer:?}");
        self.world.journal().tell("visitor", told);
        answer
    }

    pub async fn ask_anyone(&mut self, call: Call<'_>) -> Answer {
        let member = self.random.pick(self.world.members().as_slice());
        self.ask(member, call).await
    }

    /// Sends a repeatable call to one member after another, until it is answered.
    pub async fn insist(&mut self, call: Call<'_>) -> Answer {
        let (deadline, usual) = (now() + INSISTENCE_MAX, self.patience);
        loop {
            match self.ask_anyone(call).await {
                Err(Failure::Unavailable | Failure::Unknown) if now() > deadline => {
                    let detail = format!("no member answers {call:?}");
                    self.world.fail(Invariant::Live.broken(detail)).await;
                }
                Err(Failure::Unavailable) => sleep(millis(self.random.within(20..200))).await,
                Err(Failure::Unknown) => {
                    self.world.journal().count("a call on an object was resent");
                    self.patience = (2 * self.patience).min(millis(3000).max(usual));
                }
                answer => {
                    self.patience = usual;
                    return answer;
                }
            }
        }
    }

    pub async fn open_session(&mut self, lifetime: Duration) -> Session {
        let (owner, sure_for) = ("visitor", lifetime.div_f64(CLOCK_RATE_MAX));
        let asked_at = now();
        let opened = self.insist(Call::OpenSession { owner, lifetime }).await;
        let id = SessionId(opened.expect("nothing refuses a session").number());
        self.check(|it| it.see_session_open(id, asked_at + sure_for));
        let mut beater = self.world.visitor();
        beater.patience = lifetime / 3;
        let heartbeats = tokio::spawn(async move {
            loop {
                sleep(lifetime / 3).await;
                let sure_until = now() + sure_for;
                match beater.ask_anyone(Call::Heartbeat(id)).await {
                    Ok(_) => beater.world.objects().see_session_refreshed(id, sure_until),
                    Err(Failure::SessionEnded) => {
                        return beater.check(|it| it.see_session_ended(id));
                    }
                    Err(_) => {}
                }
            }
        });
        Session { id, heartbeats }
    }

    /// For a new call.
    pub fn caller(&self, session: Option<SessionId>, thread: i64) -> Caller {
        let uid = self.world.objects().token().into();
        Caller {
            session,
            thread,
            uid,
        }
    }

    pub(super) async fn leave(&mut self) {
        if let Some(session) = self.session.take() {
            self.world.objects().give_up_session(session.id);
            _ = self.insist(Call::CloseSession(session.id)).await;
        }
    }

    pub(super) fn check(&self, see: impl FnOnce(&mut Checker) -> Result<(), Violation>) {
        let verdict = see(&mut self.world.objects());
        if let Err(violation) = verdict {
            self.world.journal().violate(violation);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.heartbeats.abort();
    }
}
