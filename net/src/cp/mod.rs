//! The shared objects: counters, references, locks, semaphores and latches, on a Raft group of
//! their own. Hazelcast calls them its CP subsystem. `docs/cp.md` describes what they promise.
//!
//! ```text
//! Call -> outbox -> the leader's next round -> log on a majority -> every member's machine -> Answer
//! ```
//!
//! Reads take the same way as writes, which makes them linearizable without trusting a clock.
//! Nothing runs, and no file exists, until an object is first used.

mod call;
mod files;
#[cfg(fuzzing)]
pub mod fuzz;
mod leading;
mod lingering;
mod links;
mod machine;
mod outbox;
mod replica;
mod round;
mod running;
mod saver;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use larder_engine::Geometry;
use larder_engine::disk::Disk;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use call::{
    Answer, Call, Caller, CounterCall, Failure, Hold, Kind, LatchCall, LockCall, NAME_BYTES_MAX,
    Outcome, ReferenceCall, SemaphoreCall, SessionId, VALUE_BYTES_MAX,
};
pub(crate) use files::log_end;
pub use files::{check, has_files};
pub use machine::survey::{ObjectReport, Party, SessionReport, Survey};
pub use serde_bytes::Bytes as Value;

use self::files::{Files, Recalled};
use self::machine::News;
use self::outbox::Outbox;
use self::running::Running;
use crate::clock::Clock;
use crate::cluster::{Cluster, ClusterError, Link};
use crate::encode;

/// For each of the two steps of a planned stop.
const STEP_DOWN_TIME_MAX: Duration = Duration::from_secs(2);
const STEP_DOWN_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A member's way to the shared objects. Clones share it.
#[derive(Clone)]
pub struct Objects(Arc<Shared>);

#[derive(Debug, Clone)]
pub struct ObjectOptions {
    /// How long a session outlasts its last call.
    pub session_lifetime: Duration,
    /// Semaphores whose permits belong to nobody, as in the JDK. Clients are told so when they ask.
    pub sessionless_semaphores: BTreeSet<String>,
}

/// Why a member cannot go on with the shared objects.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ObjectsError {
    #[error("cannot keep the locks and counters: {0}")]
    Files(#[from] larder_engine::Error),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

struct Shared {
    disk: Arc<dyn Disk>,
    geometry: Geometry,
    clock: Arc<dyn Clock>,
    cluster: Option<Cluster>,
    outbox: Mutex<Outbox>,
    /// Wakes the one task that sends: at a new call, an answer, a new leader or link, and a tick.
    outbox_changed: Notify,
    /// From when the files are read until the group starts.
    opened: Mutex<Option<(Files, Recalled)>>,
    /// Emptied at a stop, since it refers back to this.
    running: watch::Sender<Option<Arc<Running>>>,
    /// The member is about to stop, and wants another to lead.
    resigns: CancellationToken,
    stop: CancellationToken,
    tasks: TaskTracker,
    failure: OnceLock<ObjectsError>,
}

impl Objects {
    /// Makes a call. If the future is dropped, the call is still made.
    pub fn call(&self, call: Call) -> impl Future<Output = Answer> + use<> {
        let (reply, answer) = oneshot::channel();
        self.submit(call, move |answer| _ = reply.send(answer));
        async { answer.await.unwrap_or(Err(Failure::Unknown)) }
    }

    /// The same without a future. Calls made on one member are applied in their order. `reply` is
    /// called once, perhaps at once, and must not block.
    pub fn submit(&self, call: Call, reply: impl FnOnce(Answer) + Send + 'static) {
        if let Err(failure) = call.check_sizes() {
            return reply(Err(failure));
        }
        let (call, reply) = (encode(&call), Box::new(reply));
        let (refusals, is_first) = {
            let mut outbox = self.0.outbox.lock();
            let is_first = !outbox.has_calls_under_way();
            (outbox.add(call, reply), is_first)
        };
        if is_first {
            self.0.outbox_changed.notify_one();
        }
        refusals.give();
    }

    /// Every object and session, as of some moment after this call. It founds no group.
    pub async fn survey(&self) -> Result<Survey, Failure> {
        let is_founded = match self.0.joined_cluster() {
            Some(cluster) => cluster.table().objects.is_founded(),
            None => has_files(&self.0.disk).unwrap_or(true),
        };
        if !is_founded {
            return Ok(Survey::default());
        }
        let caught_up = self.call(Call::CatchUp).await;
        let running = caught_up.ok().and(self.0.running.borrow().clone());
        let replica = &running.ok_or(Failure::Unavailable)?.replica;
        let state = replica.state();
        Ok(Survey {
            leader: replica.leader().map(|(leader, _)| leader),
            voters: state.applied.roster.voters.iter().copied().collect(),
            ..state.machine.survey()
        })
    }

    /// `geometry` is that of the member's store.
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        geometry: Geometry,
        clock: Arc<dyn Clock>,
        cluster: Option<Cluster>,
    ) -> Self {
        Self(Arc::new(Shared {
            disk,
            geometry,
            clock,
            cluster,
            outbox: Mutex::default(),
            outbox_changed: Notify::new(),
            opened: Mutex::default(),
            running: watch::Sender::default(),
            resigns: CancellationToken::new(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            failure: OnceLock::new(),
        }))
    }

    /// A member of a cluster must do this before it enters, since its mark depends on it.
    pub(crate) async fn recall(&self) -> Result<(), ObjectsError> {
        self.0.recall().await
    }

    pub(crate) fn start(&self) {
        let shared = self.0.clone();
        self.0.spawn(async move {
            if let Err(error) = shared.take_part().await {
                shared.fail(error);
            }
        });
    }

    /// The group is about to start here, if it has not.
    pub(crate) fn accept(&self, link: Link) {
        let mut running = self.0.running.subscribe();
        self.0.spawn(async move {
            let started = timeout(STEP_DOWN_TIME_MAX, running.wait_for(Option::is_some));
            let started = started.await.ok().and_then(|it| it.ok()?.clone());
            if let Some(running) = started {
                running.serve(link).await;
            }
        });
    }

    /// Lets another member take over, and the calls that are under way finish.
    pub(crate) async fn step_down(&self) {
        self.0.resigns.cancel();
        let running = self.0.running.borrow().clone();
        if let (Some(running), Some(cluster)) = (running, self.0.joined_cluster()) {
            wait_briefly_while(|| running.is_needed(cluster)).await;
        }
        self.0.outbox.lock().close();
        wait_briefly_while(|| self.0.outbox.lock().has_calls_under_way()).await;
    }

    /// Waits until the member cannot go on.
    pub(crate) async fn failed(&self) {
        self.0.stop.cancelled().await;
    }

    /// Answers every call. After it, nothing touches the disk.
    pub(crate) async fn stop(&self) -> Result<(), ObjectsError> {
        self.0.stop.cancel();
        self.0.outbox.lock().close();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        if let Some(running) = self.0.running.send_replace(None) {
            running.group.stop().await;
        }
        let replies = self.0.outbox.lock().abandon();
        replies.give();
        self.0.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl ObjectOptions {
    /// A dozen in a lifetime, as Hazelcast has it, so that several in a row may be lost.
    pub fn heartbeat_interval(&self) -> Duration {
        self.session_lifetime / 12
    }
}

impl Default for ObjectOptions {
    fn default() -> Self {
        Self {
            session_lifetime: Duration::from_secs(60),
            sessionless_semaphores: BTreeSet::new(),
        }
    }
}

impl Shared {
    /// Runs `work` until the member stops.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.stop.clone().run_until_cancelled_owned(work);
        tokio::spawn(self.tasks.track_future(work));
    }

    fn fail(&self, error: ObjectsError) {
        _ = self.failure.set(error);
        self.stop.cancel();
    }

    fn joined_cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref().filter(|it| it.is_founded())
    }

    fn date_micros(&self) -> i64 {
        i64::try_from(self.clock.wall().0.saturating_mul(1000)).unwrap_or(i64::MAX)
    }

    fn hear(&self, news: News) {
        let has_batch = news.batch.is_some();
        if has_batch || !news.ended_waits.is_empty() {
            let replies = self.outbox.lock().hear(news);
            replies.give();
        }
        if has_batch {
            self.outbox_changed.notify_one();
        }
    }
}

async fn wait_briefly_while(holds: impl Fn() -> bool) {
    let waiting = async {
        while holds() {
            sleep(STEP_DOWN_POLL_INTERVAL).await;
        }
    };
    _ = timeout(STEP_DOWN_TIME_MAX, waiting).await;
}
