//! A whole cluster under madsim: the shipping `net` and `engine`, from the wire protocols down to
//! the disk seam, while networks, processes, clocks and disks fail. A seed fixes all of it.
//!
//! [`simulate`] draws a cluster, a workload and faults from its seed. [`script`] hands the same
//! [`World`] to a test. In both, the same checkers watch every step and every answer.
//!
//! ```no_run
//! use larder_sim::cluster::{Answer, Setup, script};
//!
//! script(0, Setup::default(), async |world| {
//!     world.start_all();
//!     world.settle().await;
//!     let jam = world.key_in(0, "jam");
//!     assert_eq!(world.client(0).set(&jam, "plum").await, Answer::Done);
//!
//!     world.cut_power(0);
//!     assert_eq!(world.client(1).get(&jam).await, Answer::value("plum"));
//!     world.heal();
//!     world.verify().await;
//! });
//! ```

mod ambush;
pub mod batch;
mod client;
mod coverage;
mod history;
mod journal;
mod key_locks;
mod loss;
mod network;
mod objects;
mod operator;
mod process;
mod safety;
mod setup;
mod steady;
mod storm;
mod story;
mod time;
mod topic;
mod violation;
mod watchers;
mod workload;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use larder_engine::planted::{self, Bug};
use madsim::runtime::Runtime;
use serde::{Deserialize, Serialize};

pub use self::client::{Client, Listing, NearCache, Protocol, Subscriber};
pub use self::coverage::{PLANTED, Planted};
pub use self::history::History;
pub use self::journal::Event;
use self::journal::Journal;
pub use self::network::Weather;
pub use self::objects::{ObjectWorkload, Session, Visitor};
pub use self::request::{Answer, Key, Request, Space, Text};
pub use self::setup::Setup;
pub use self::steady::{PLANNED_PAUSE_MAX, unnoticed};
pub use self::time::{millis, now};
pub use self::violation::{Invariant, Violation};
pub use self::workload::Workload;
pub use self::world::World;
use crate::Random;
use crate::checker::request;

/// In simulated time. Every wait has a shorter deadline of its own.
const RUN_TIME_MAX: Duration = Duration::from_secs(3600);

/// What became of a run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub violations: Vec<Violation>,
    pub simulated: Duration,
    /// Requests that were answered, and not with a refusal.
    pub served: u64,
    /// A hash of the timeline.
    pub trace: u64,
    /// How often each fault struck, and each message was logged.
    pub tally: BTreeMap<String, u64>,
}

/// How a run is made, besides its seed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Conditions {
    pub planted: Option<Bug>,
    pub prints_timeline: bool,
}

/// One random run. Only the first in a process is sure to replay exactly, since libraries keep
/// random state.
pub fn simulate(seed: u64, conditions: Conditions) -> Report {
    run(
        seed,
        Setup::draw(&mut Random::new(seed)),
        conditions,
        story::tell,
    )
}

/// Runs a test's story, and panics at any violation. The test prints the timeline if it fails.
pub fn script(seed: u64, setup: Setup, story: impl AsyncFnOnce(World) + Send) {
    let conditions = Conditions {
        planted: None,
        prints_timeline: true,
    };
    if let Some(violation) = run(seed, setup, conditions, story).violations.first() {
        panic!("{violation}");
    }
}

/// Runs a story until it ends or an invariant is broken. No member has been started.
pub fn run(
    seed: u64,
    setup: Setup,
    conditions: Conditions,
    story: impl AsyncFnOnce(World) + Send,
) -> Report {
    run_boxed(
        seed,
        setup,
        conditions,
        Box::new(|world| Box::pin(story(world))),
    )
}

type Story<'a> = Box<dyn FnOnce(World) -> Pin<Box<dyn Future<Output = ()> + 'a>> + Send + 'a>;

/// Compiled once, and not for each of the many stories.
fn run_boxed(seed: u64, setup: Setup, conditions: Conditions, story: Story) -> Report {
    let (journal, made) = (Journal::new(conditions.prints_timeline), OnceLock::new());
    let plot = || async {
        journal.tell("simulator", format_args!("seed {seed}: {setup:?}"));
        let world = made.get_or_init(|| World::new(seed, setup, journal.clone()));
        tokio::select! {
            biased;
            () = journal.violated() => {}
            () = story(world.clone()) => {}
        }
        world.say("the end");
        world.take_history()
    };
    let simulation = || {
        let mut runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
        runtime.set_time_limit(RUN_TIME_MAX);
        let outcome = tracing::subscriber::with_default(journal.clone(), || {
            catch_unwind(AssertUnwindSafe(|| runtime.block_on(plot())))
        });
        // Its tasks cannot be dropped from outside it.
        std::mem::forget(runtime);
        outcome
    };
    // madsim seeds a thread's hash maps only once.
    let outcome = std::thread::scope(|scope| {
        let thread = scope.spawn(|| match conditions.planted {
            Some(bug) => planted::with(bug, simulation),
            None => simulation(),
        });
        thread.join().and_then(|outcome| outcome)
    });

    let (trace, simulated) = journal.trace();
    let mut report = Report {
        violations: journal.violations(),
        tally: made.get().map(World::tally).unwrap_or_default(),
        served: 0,
        simulated,
        trace,
    };
    match outcome {
        Ok(history) => {
            report.served = history.served();
            report.violations.extend(history.check().err());
        }
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied());
            let detail = format!("a panic: {}", message.unwrap_or_default());
            report.violations.push(Invariant::Bounded.broken(detail));
        }
    }
    report
}
