//! What the clients asked and were told, and whether it can all be true.

use std::collections::BTreeMap;
use std::time::Duration;

use larder_engine::MapSettings;

use super::key_locks::KeyLockHistory;
use super::loss::Losses;
use super::request::{Answer, Key, Request, Space, Text};
use super::topic::TopicHistory;
use super::violation::{Invariant, Violation};
use crate::checker::{CheckResult, Span, Step, describe, search};

#[derive(Debug, Default)]
pub struct History {
    keys: BTreeMap<Key, Vec<Call>>,
    /// Of the whole of [`Space::Cache`].
    clears: Vec<Call>,
    pub topic: TopicHistory,
    pub key_locks: KeyLockHistory,
    last_token: u64,
    last_client: u64,
    /// What the map's own settings and the run's faults permit.
    pub cache: MapSettings,
    pub losses: Losses,
    /// The furthest that two clocks have been apart, at any two moments.
    pub skew: Duration,
}

#[derive(Debug, Clone)]
struct Call {
    request: Request,
    answer: Answer,
    asked: Duration,
    answered: Duration,
}

/// A request whose answer is unknown until this is handed back.
pub struct Ticket(Option<Key>, usize);

impl History {
    /// With no key, it is of the whole cache.
    pub fn ask(&mut self, key: Option<&Key>, request: Request, at: Duration) -> Ticket {
        let calls = self.calls_of(key.cloned());
        calls.push(Call {
            request,
            answer: Answer::Unknown,
            asked: at,
            answered: Duration::MAX,
        });
        Ticket(key.cloned(), calls.len() - 1)
    }

    pub fn answer(&mut self, Ticket(key, index): Ticket, answer: Answer, at: Duration) {
        if answer != Answer::Unknown {
            let call = &mut self.calls_of(key)[index];
            (call.answer, call.answered) = (answer, at);
        }
    }

    /// A listener was told of a write, which must therefore have been made by now, and must last.
    pub fn witness(&mut self, key: &Key, value: &Text, at: Duration) {
        let (calls, answer) = (
            self.calls_of(Some(key.clone())),
            Answer::Value(Some(value.clone())),
        );
        let write = calls
            .iter()
            .find(|call| call.request.value() == Some(value));
        let is_known = write.is_some_and(|it| it.answer == Answer::Done)
            || calls.iter().any(|call| call.answer == answer);
        if !is_known {
            let asked = write.map_or(at, |write| write.asked);
            calls.push(Call {
                request: Request::Get,
                answer,
                asked,
                answered: at,
            });
        }
    }

    /// Makes values and messages unique, across all of a run's workloads.
    pub fn draw_token(&mut self) -> u64 {
        self.last_token += 1;
        self.last_token
    }

    pub fn draw_client(&mut self) -> u64 {
        self.last_client += 1;
        self.last_client
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.keys()
    }

    /// How many requests a key or the whole cache has had, and how many of them are writes
    /// without an answer. Each of those can double the search.
    pub fn burden(&self, key: Option<&Key>) -> (usize, usize) {
        let calls = key.map_or(Some(&self.clears), |key| self.keys.get(key));
        let calls = calls.map_or(&[][..], Vec::as_slice);
        let is_open = |call: &&Call| call.answer == Answer::Unknown && call.request.writes();
        (calls.len(), calls.iter().filter(is_open).count())
    }

    /// The value of the latest write, if that is for good and came after every other had ended.
    pub(super) fn last_value(&self, key: &Key) -> Option<&Text> {
        let calls = self.keys.get(key)?.iter();
        let mut writes = calls.filter(|call| call.request.writes() && call.tells());
        let last = writes.next_back()?;
        let is_alone = writes.all(|other| other.answered < last.asked);
        let is_mortal = matches!(last.request, Request::SetFor(..));
        last.request.value().filter(|_| is_alone && !is_mortal)
    }

    pub fn served(&self) -> u64 {
        let calls = self.keys.values().flatten();
        calls.filter(|call| call.answer.is_served()).count() as u64
    }

    /// Starts threads, so it must wait until the simulation has ended.
    pub fn check(&self) -> Result<(), Violation> {
        for (key, calls) in &self.keys {
            let clears = self.clears.iter();
            let clears =
                clears.filter(|it| key.space == Space::Cache && it.answered >= calls[0].asked);
            let steps = calls.iter().chain(clears).filter(|call| call.tells());
            let mut steps: Vec<_> = steps.map(|call| self.step(key, call)).collect();
            let (invariant, problem) = match search(&steps) {
                CheckResult::Ok => continue,
                CheckResult::Unknown => (Invariant::Linearizable, "is too tangled to check"),
                CheckResult::Illegal => diagnose(calls, &steps),
            };
            steps.sort_by_key(|step| step.asked);
            let story = describe(&steps);
            return Err(invariant.broken(format!("the history of {key} {problem}:{story}")));
        }
        let may_be_lost = |at| self.losses.threat_to(Duration::ZERO, at).is_some();
        self.key_locks.check(self.doubt(), may_be_lost)?;
        self.topic.check()
    }

    /// How far from its true moment an expiry may come. Dates are whole milliseconds.
    fn doubt(&self) -> Duration {
        self.skew + Duration::from_millis(3)
    }

    fn calls_of(&mut self, key: Option<Key>) -> &mut Vec<Call> {
        match key {
            Some(key) => self.keys.entry(key).or_default(),
            None => &mut self.clears,
        }
    }

    fn step(&self, key: &Key, call: &Call) -> Step {
        let settings = match key.space {
            Space::Cache => self.cache,
            _ => MapSettings::default(),
        };
        let ttl = match call.request {
            Request::SetFor(_, ttl) => Some(ttl),
            _ => settings.ttl,
        };
        let doubt = self.doubt();
        let mut lifespan = ttl.map_or(Span::NEVER, |ttl| Span {
            earliest: (call.asked + ttl).saturating_sub(doubt),
            latest: call.answered.saturating_add(ttl + doubt),
        });
        if settings.max_entries.is_some() {
            lifespan.earliest = Duration::ZERO;
        }
        Step {
            request: call.request.clone(),
            answer: call.answer.clone(),
            asked: call.asked,
            answered: call.answered,
            lifespan,
            lost: self.losses.threat_to(call.asked, call.answered),
        }
    }
}

impl Call {
    fn tells(&self) -> bool {
        self.request.tells(&self.answer)
    }
}

/// Names what is wrong with a history that does not fit.
fn diagnose(calls: &[Call], steps: &[Step]) -> (Invariant, &'static str) {
    let is_edit = |step: &Step| matches!(step.request, Request::Add(_) | Request::Append(_));
    let was_sent = |text| calls.iter().any(|call| call.request.value() == Some(text));
    for step in steps {
        let Answer::Value(Some(text)) = &step.answer else {
            continue;
        };
        let is_repeated = |other: &Step| matches!(&other.request, Request::Append(tail) if text.matches(&**tail).count() > 1);
        if step.request.value() == Some(text) || steps.iter().any(is_repeated) {
            return (Invariant::RepliesMatch, "has a write applied twice");
        }
        if !steps.iter().any(is_edit) && !was_sent(text) {
            return (Invariant::DamageNeverServed, "has a value that nobody sent");
        }
    }
    let forgetful = steps.iter().map(|step| Step {
        lost: Some(Span {
            earliest: Duration::ZERO,
            latest: Duration::MAX,
        }),
        ..step.clone()
    });
    match search(&forgetful.collect::<Vec<_>>()) {
        CheckResult::Ok => (Invariant::Durable, "fits only if a write was lost"),
        CheckResult::Illegal | CheckResult::Unknown => (Invariant::Linearizable, "fits no order"),
    }
}
