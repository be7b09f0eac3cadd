//! One key of a plain map, for porcupine to fit a history to.
//!
//! Expiry, eviction and the loss that relaxed durability allows happen unseen. So a state is all
//! that the key may be by now, and each answer narrows it.

use std::collections::BTreeSet;
use std::time::Duration;

use porcupine_rs::Model;

use super::request::{Answer, Request, Text};

#[derive(Clone)]
pub struct PlainKey;

/// A request, its answer, and what its circumstances permit.
#[derive(Debug, Clone)]
pub struct Step {
    pub request: Request,
    pub answer: Answer,
    pub asked: Duration,
    /// `Duration::MAX` if the answer is unknown.
    pub answered: Duration,
    /// Of the value that it writes.
    pub lifespan: Span,
    /// Set if crashes may take back its effect.
    pub lost: Option<Span>,
}

/// When something may first happen, and by when it has if it ever does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub earliest: Duration,
    pub latest: Duration,
}

/// All that the key may be.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Guesses {
    present: BTreeSet<Option<Entry>>,
    /// What it was before each change that crashes may yet take back.
    past: BTreeSet<(Option<Entry>, Span)>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Entry {
    text: Text,
    lifespan: Span,
}

impl Span {
    pub const NEVER: Self = Self {
        earliest: Duration::MAX,
        latest: Duration::MAX,
    };

    fn may_have_come_by(self, time: Duration) -> bool {
        self != Self::NEVER && self.earliest <= time
    }
}

impl Model for PlainKey {
    type State = Guesses;
    type Op = Step;
    type Metadata = ();

    fn init() -> Guesses {
        Guesses {
            present: [None].into(),
            ..Guesses::default()
        }
    }

    fn step(guesses: &Guesses, step: &Step) -> (bool, Guesses) {
        let mut next = Guesses {
            past: guesses.past.clone(),
            ..Guesses::default()
        };
        if step.answer != Answer::Unknown {
            // What is still there after the crashes has survived them.
            next.past.retain(|(_, lost)| lost.latest >= step.asked);
        }
        let past = guesses.past.iter();
        let restored = past.filter(|(_, lost)| lost.may_have_come_by(step.answered));
        for entry in guesses.present.iter().chain(restored.map(|it| &it.0)) {
            let lifespan = entry.as_ref().map_or(Span::NEVER, |it| it.lifespan);
            if lifespan.latest >= step.asked {
                next.follow(entry, entry, step);
            }
            if lifespan.may_have_come_by(step.answered) {
                next.follow(entry, &None, step);
            }
        }
        (!next.present.is_empty(), next)
    }
}

impl Guesses {
    /// Adds what the step makes of an entry, unless its answer rules the entry out. `found` is
    /// what `stored` has become by then.
    fn follow(&mut self, stored: &Option<Entry>, found: &Option<Entry>, step: &Step) {
        let old = found.as_ref().map(|entry| entry.text.clone());
        let Some((answer, new)) = plainly(&step.request, old.clone()) else {
            return;
        };
        if step.answer != Answer::Unknown && step.answer != answer {
            return;
        }
        let is_edit = matches!(step.request, Request::Add(_) | Request::Append(_));
        let kept = found.as_ref().filter(|_| is_edit || new == old);
        let lifespan = kept.map_or(step.lifespan, |entry| entry.lifespan);
        let made = new.map(|text| Entry { text, lifespan });
        if let Some(lost) = step.lost
            && made != *stored
        {
            self.past.insert((stored.clone(), lost));
        }
        self.present.insert(made);
    }
}

/// The answer and the new value. `None` if the request is one that the value would refuse.
fn plainly(request: &Request, old: Option<Text>) -> Option<(Answer, Option<Text>)> {
    Some(match request {
        Request::Get => (Answer::Value(old.clone()), old),
        Request::Exists => (Answer::Flag(old.is_some()), old),
        Request::Set(new) | Request::SetFor(new, _) => (Answer::Done, Some(new.clone())),
        Request::Delete => (Answer::Flag(old.is_some()), None),
        Request::Clear => (Answer::Done, None),
        Request::PutIfAbsent(new) => (Answer::Value(old.clone()), old.or(Some(new.clone()))),
        Request::Replace { read, new } if *read == old => (Answer::Flag(true), Some(new.clone())),
        Request::Replace { .. } => (Answer::Flag(false), old),
        Request::Add(amount) => {
            let sum = amount + old.map_or(Some(0), |text| text.parse().ok())?;
            (Answer::Number(sum), Some(sum.to_string().into()))
        }
        Request::Append(tail) => {
            let whole = format!("{}{tail}", old.as_deref().unwrap_or(""));
            (Answer::Number(whole.len() as i64), Some(whole.into()))
        }
    })
}
