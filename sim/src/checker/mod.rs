//! Whether the history of one key is linearizable. The cluster simulation and `faults/` share it.

mod model;
pub mod request;

use std::fmt::Write;
use std::time::Duration;

pub use porcupine_rs::CheckResult;
use porcupine_rs::{Operation, check_operations_timeout};

use self::model::PlainKey;
pub use self::model::{Span, Step};
use self::request::Answer;

/// In real time. A search that takes longer is a failure, since it has shown nothing.
const SEARCH_DEADLINE: Duration = Duration::from_secs(20);

/// Looks for an order of the steps that a plain map would have answered alike.
pub fn search(steps: &[Step]) -> CheckResult {
    let nanos = |time: Duration| time.as_nanos().try_into().unwrap_or(i64::MAX);
    let operations = steps.iter().map(|step| Operation::<PlainKey> {
        client_id: None,
        call_time: nanos(step.asked),
        return_time: nanos(step.answered),
        op: step.clone(),
        metadata: None,
    });
    let operations: Vec<_> = operations.collect();
    // A deadline costs a thread, and a history this short needs none.
    if operations.len() <= 10 {
        return match porcupine_rs::check_operations(&operations) {
            true => CheckResult::Ok,
            false => CheckResult::Illegal,
        };
    }
    check_operations_timeout(&operations, SEARCH_DEADLINE)
}

/// A line for each step.
pub fn describe(steps: &[Step]) -> String {
    let mut story = String::new();
    for step in steps {
        let answered = match step.answer {
            Answer::Unknown => f64::INFINITY,
            _ => step.answered.as_secs_f64(),
        };
        let Step {
            request, answer, ..
        } = step;
        let asked = step.asked.as_secs_f64();
        let note = step.lost.map_or("", |_| " (may be lost)");
        write!(
            story,
            "\n{asked:9.4} to {answered:9.4}  {request:?} -> {answer:?}{note}"
        )
        .expect("a string takes anything");
    }
    story
}
