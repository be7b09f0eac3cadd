//! What the clients of one round asked and were told, for the simulator's checker.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, bail};
use larder_sim::checker::request::{Answer, Key, Request};
use larder_sim::checker::{CheckResult, Span, Step, describe, search};

#[derive(Default)]
pub struct History(Mutex<BTreeMap<Key, Vec<Step>>>);

/// Calls that were sent, by their fate.
#[derive(Debug, Default)]
pub struct Calls {
    pub reads: u64,
    pub writes: u64,
    pub refused: u64,
    pub unknown_reads: u64,
    pub unknown_writes: u64,
}

impl History {
    pub fn note(&self, key: &Key, request: Request, answer: Answer, during: Range<Duration>) {
        let answered = match answer {
            Answer::Unknown => Duration::MAX,
            _ => during.end,
        };
        self.steps().entry(key.clone()).or_default().push(Step {
            request,
            answer,
            asked: during.start,
            answered,
            lifespan: Span::NEVER,
            lost: None,
        });
    }

    pub fn keys(&self) -> Vec<Key> {
        self.steps().keys().cloned().collect()
    }

    pub fn count(&self, calls: &mut Calls) {
        for step in self.steps().values().flatten() {
            *match (&step.answer, step.request.writes()) {
                (Answer::Refused(_), _) => &mut calls.refused,
                (Answer::Unknown, false) => &mut calls.unknown_reads,
                (Answer::Unknown, true) => &mut calls.unknown_writes,
                (_, false) => &mut calls.reads,
                (_, true) => &mut calls.writes,
            } += 1;
        }
    }

    pub fn check(&self) -> Result<()> {
        for (key, steps) in self.steps().iter() {
            let steps = steps.iter().filter(|it| it.request.tells(&it.answer));
            let mut steps = Vec::from_iter(steps.cloned());
            steps.sort_by_key(|step| step.asked);
            let problem = match search(&steps) {
                CheckResult::Ok => continue,
                CheckResult::Unknown => "is too tangled to check",
                CheckResult::Illegal => "is not linearizable",
            };
            bail!("the history of {key} {problem}:{}", describe(&steps));
        }
        Ok(())
    }

    fn steps(&self) -> MutexGuard<'_, BTreeMap<Key, Vec<Step>>> {
        self.0.lock().expect("no client has panicked")
    }
}

#[cfg(test)]
mod tests {
    use larder_sim::checker::request::Space;

    use super::*;

    /// Checks calls that came one after another.
    fn check<const N: usize>(calls: [(Request, Answer); N]) -> Result<()> {
        let (history, key) = (History::default(), Space::Spread.key("jam"));
        for (turn, (request, answer)) in (0..).zip(calls) {
            let during = Duration::from_secs(2 * turn)..Duration::from_secs(2 * turn + 1);
            history.note(&key, request, answer, during);
        }
        history.check()
    }

    fn set(value: &str, answer: Answer) -> (Request, Answer) {
        (Request::Set(value.into()), answer)
    }

    fn get(value: &str) -> (Request, Answer) {
        (Request::Get, Answer::value(value))
    }

    #[test]
    fn a_stale_read_fails_and_shows_the_history_of_its_key() {
        let calls = [
            set("plum", Answer::Done),
            set("fig", Answer::Done),
            get("plum"),
        ];
        let complaint = check(calls).unwrap_err().to_string();
        assert!(complaint.starts_with("the history of Spread/jam is not linearizable"));
        assert_eq!(complaint.lines().count(), 4);
    }

    #[test]
    fn an_unknown_write_may_be_made_late_or_never_but_not_undone() {
        let (plum, fig) = (|| set("plum", Answer::Done), || set("fig", Answer::Unknown));
        check([plum(), fig(), get("plum")]).unwrap();
        check([plum(), fig(), get("plum"), get("fig")]).unwrap();
        check([plum(), fig(), get("fig"), get("plum")]).unwrap_err();
    }

    #[test]
    fn an_unknown_write_may_not_be_made_twice() {
        let add = || (Request::Add(3), Answer::Unknown);
        check([add(), get("3")]).unwrap();
        check([add(), get("6")]).unwrap_err();
    }

    #[test]
    fn a_refused_write_may_not_be_made() {
        let (plum, fig) = (
            set("plum", Answer::Done),
            set("fig", Answer::Refused("".into())),
        );
        check([plum.clone(), fig.clone(), get("plum")]).unwrap();
        check([plum, fig, get("fig")]).unwrap_err();
    }
}
