//! How long blocking work takes in a simulation, so that one member's disk can be slow or stalled.
//! No other build has this module.

use std::cell::RefCell;
use std::time::Duration;

thread_local! {
    static DELAY: RefCell<Box<dyn Fn() -> Duration>> =
        RefCell::new(Box::new(|| Duration::from_millis(4)));
}

/// For every member on this thread. `delay` is called by the task that is about to wait.
pub fn set(delay: impl Fn() -> Duration + 'static) {
    DELAY.set(Box::new(delay));
}

pub(crate) fn next() -> Duration {
    DELAY.with_borrow(|delay| delay())
}
