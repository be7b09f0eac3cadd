//! What the members agree on, and how they reach each other. It knows nothing of maps.
//!
//! A member goes through three stages. It is *founded* once its disk holds a [`Charter`], as a
//! founder or by admission, and from then on trades heartbeats. It takes part in Raft once peers
//! have vouched for its directory. It has *entered* once its start is in the [`Table`], and only then
//! has links for data.
//! `docs/peers.md` describes the file and the protocol.

mod addresses;
mod admission;
mod charter;
mod contacts;
mod control;
mod entering;
mod error;
mod file;
mod founding;
#[cfg(fuzzing)]
pub mod fuzz;
mod hello;
mod ledger;
mod link;
mod message;
mod objects;
mod options;
mod placement;
mod planner;
mod proposal;
mod raft;
mod recovery;
mod roster;
mod rounds;
mod seat;
mod shaping;
mod shared;
mod state;
mod status;
mod table;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use larder_engine::disk::Disk;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::DropGuard;

pub use addresses::finds_members;
pub use charter::{BACKUPS_MAX, Charter, MEMBERS_MAX};
pub use contacts::Contacts;
pub use error::ClusterError;
pub use file::{FileHealth, check, remembered};
pub use link::{Link, LinkNumber, LinkReader, LinkWriter, Purpose};
pub use objects::ObjectGroup;
pub use options::{ClusterOptions, Discover};
pub use recovery::{Recovery, recover};
pub use roster::Roster;
pub use seat::{Incarnation, MemberId, Role, Seat, Site};
pub use status::{MemberStatus, Status};
pub use table::{Command, Edit, Epoch, Loss, Partition, Table};

pub(crate) use self::message::{RaftRequest, Response};
pub(crate) use self::raft::{ELECTION_TIME_MAX, Group, Keeper, Purging};
pub(crate) use self::roster::is_majority;
pub(crate) use self::state::{
    Entry, EntryId, Image, Milestone, Payload, Snapshot, Vote, are_sound,
};

use self::file::ClusterFile;
use self::shared::Shared;
use self::state::State;

/// One of each purpose from every peer, twice over.
const ARRIVALS_MAX: usize = 4 * MEMBERS_MAX;
const STEP_DOWN_TIME_MAX: Duration = Duration::from_secs(1);
const STEP_DOWN_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// One member's part in a cluster. Dropping the last clone ends its tasks.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    arrivals: Arc<Mutex<mpsc::Receiver<(Purpose, Link)>>>,
    has_entered_before: bool,
    _stop: Arc<DropGuard>,
}

impl Cluster {
    /// Whether the disk has a `cluster` file.
    pub fn is_remembered(disk: &Arc<dyn Disk>) -> Result<bool, ClusterError> {
        file::exists(disk)
    }

    /// Starts to answer peers, and to found or join a cluster if the disk remembers none.
    pub fn start(
        disk: Arc<dyn Disk>,
        listener: TcpListener,
        options: ClusterOptions,
    ) -> Result<Self, ClusterError> {
        let options = options.tidied()?;
        let (file, state) = open(disk.clone(), &options)?;
        let (charter, recovering) = (state.charter.clone(), state.recovering.clone());
        let cluster = Self::listen(disk, Some(file), state, listener, options)?;
        let shared = cluster.shared.clone();
        match (charter, recovering) {
            (Some(charter), None) => shared.take_seat(charter),
            (Some(charter), Some((_, survivors))) => {
                cluster.spawn(async move { recovery::gather(&shared, charter, survivors).await });
            }
            (None, _) => cluster.spawn(async move { founding::found_or_join(&shared).await }),
        }
        Ok(cluster)
    }

    /// For a lone member, whose store has this hash `seed`. It writes nothing until a fresh member
    /// asks to join. Then it founds a cluster of one, and [`charter`](Self::charter) returns.
    pub fn start_alone(
        disk: Arc<dyn Disk>,
        listener: TcpListener,
        options: ClusterOptions,
        seed: u64,
    ) -> Result<Self, ClusterError> {
        if file::exists(&disk)? {
            let problem = "a member of one cannot start alone";
            return Err(ClusterError::Options(problem.into()));
        }
        let cluster = Self::listen(disk, None, State::fresh(), listener, options.tidied()?)?;
        let shared = cluster.shared.clone();
        cluster.spawn(async move { founding::found_when_asked(&shared, seed).await });
        Ok(cluster)
    }

    /// Waits until the cluster is founded.
    pub async fn charter(&self) -> Result<Charter, ClusterError> {
        self.unless_stopped(async {
            let founded = self.shared.on_founded.notified();
            if self.shared.founded.get().is_none() {
                founded.await;
            }
            Ok(self.shared.founded().charter.clone())
        })
        .await
    }

    /// Whether an earlier life may have committed a start, and so may have held data.
    pub fn has_entered_before(&self) -> bool {
        self.has_entered_before
    }

    pub fn recorded_loss(&self) -> Loss {
        self.shared.ledger.state().loss
    }

    /// Leaves a durable note for the next life, in place of the last.
    pub async fn record_loss(&self, loss: Loss) -> Result<(), ClusterError> {
        self.shared.ledger.state().loss = loss;
        self.shared.save().await
    }

    /// Checks with peers that the directory is current, starts to vote, and commits this member's
    /// start. It waits as long as that takes; [`status`](Self::status) says for whom.
    pub async fn enter(&self, loss: Loss) -> Result<(), ClusterError> {
        self.charter().await?;
        let entering = entering::enter(&self.shared, loss);
        let entered = self.unless_stopped(entering).await;
        entered.inspect_err(|error| self.shared.fail(error.clone()))
    }

    /// Panics before [`charter`](Self::charter) has returned.
    pub fn me(&self) -> MemberId {
        self.shared.founded().me
    }

    /// The newest committed table that this member knows. Empty before the charter.
    pub fn table(&self) -> Arc<Table> {
        self.shared.table()
    }

    /// Cancel-safe.
    pub async fn table_after(&self, version: u64) -> Arc<Table> {
        self.shared.table_after(version).await
    }

    /// One short try. True means that [`table`](Self::table) has applied the command, and false
    /// that it may or may not. Commands are conditional, so repeats are harmless.
    pub async fn propose(&self, command: Command) -> bool {
        proposal::propose(&self.shared, command, proposal::BRIEFLY).await
    }

    pub fn contacts(&self) -> Contacts {
        self.shared.contacts()
    }

    /// A member that is not well is not to be a primary.
    pub fn set_well(&self, well: bool) {
        self.shared.well.store(well, Ordering::Relaxed);
    }

    /// Removes, drains or undrains a member. The copies move afterwards, as the status shows.
    pub async fn set_role(&self, member: MemberId, role: Role) -> Result<(), ClusterError> {
        let setting = admission::set_role(&self.shared, member, role);
        match self.unless_stopped(setting).await {
            Err(ClusterError::Forgotten { .. }) if (member, role) == (self.me(), Role::Leaving) => {
                Ok(())
            }
            other => other,
        }
    }

    /// Tells the peers that this member is about to stop.
    pub fn begin_stop(&self) {
        self.shared.stopping.cancel();
    }

    /// If this member is the Raft leader, gives another a second to take over.
    pub async fn step_down(&self) {
        let Some(founded) = self.shared.founded.get() else {
            return;
        };
        self.shared.resigns.store(true, Ordering::Relaxed);
        let is_needed = || {
            let contacts = self.contacts();
            self.shared.leader().is_none_or(|it| it == founded.me)
                && contacts.hears_majority()
                && (self.table().members.keys()).any(|&it| it != founded.me && contacts.is_fit(it))
        };
        let waiting = async {
            while is_needed() {
                self.shared.on_resigning.notify_waiters();
                sleep(STEP_DOWN_POLL_INTERVAL).await;
            }
        };
        _ = timeout(STEP_DOWN_TIME_MAX, waiting).await;
    }

    /// One try, of at most a second. Both members must have entered.
    pub async fn dial(&self, peer: MemberId, purpose: Purpose) -> io::Result<Link> {
        hello::dial(&self.shared, peer, purpose).await
    }

    /// The next link that a peer has dialled. Cancel-safe.
    pub async fn accept(&self) -> (Purpose, Link) {
        let arrival = self.arrivals.lock().await.recv().await;
        arrival.expect("the sender is in `self`")
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Waits until the member cannot go on. Its tasks are then ending.
    pub async fn failed(&self) -> ClusterError {
        self.shared.stop.cancelled().await;
        match self.shared.failure.get() {
            Some(error) => error.clone(),
            None => std::future::pending().await,
        }
    }

    /// Ends the tasks. After it, nothing touches the disk or listens on the port.
    pub async fn stop(&self) {
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }

    fn listen(
        disk: Arc<dyn Disk>,
        file: Option<ClusterFile>,
        state: State,
        listener: TcpListener,
        options: ClusterOptions,
    ) -> Result<Self, ClusterError> {
        let unbound = |error| ClusterError::Options(format!("its peer port is not bound: {error}"));
        let listens_at = listener.local_addr().map_err(unbound)?;
        let has_entered_before = state.mark.incarnation.0 > 0;
        let (arrive, arrivals) = mpsc::channel(ARRIVALS_MAX);
        let path = disk.path().into();
        let shared = Arc::new(Shared::new(
            options,
            file.is_none(),
            listens_at,
            path,
            state,
            arrive,
        ));
        objects::look_for(&shared, &disk)?;
        shared.spawn(hello::listen(shared.clone(), listener));
        let it = shared.clone();
        tokio::spawn(shared.tasks.track_future(async move {
            let fail = |error| it.fail(error);
            it.ledger.keep_saving(disk, file, &it.stop, fail).await;
        }));
        Ok(Self {
            _stop: Arc::new(shared.stop.clone().drop_guard()),
            shared,
            arrivals: Arc::new(arrivals.into()),
            has_entered_before,
        })
    }

    fn spawn(&self, work: impl Future<Output = Result<(), ClusterError>> + Send + 'static) {
        let shared = self.shared.clone();
        (self.shared).spawn(async move { work.await.unwrap_or_else(|error| shared.fail(error)) });
    }

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, ClusterError>>,
    ) -> Result<T, ClusterError> {
        let ended = self.shared.stop.run_until_cancelled(work).await;
        ended.unwrap_or_else(|| Err(self.shared.reason_for_stop()))
    }
}

fn open(
    disk: Arc<dyn Disk>,
    options: &ClusterOptions,
) -> Result<(ClusterFile, State), ClusterError> {
    let path = disk.path().to_owned();
    let check_leads = || match options.members.is_empty() && options.discover.is_none() {
        true => Err(ClusterError::Options("give the list of its members".into())),
        false => Ok(()),
    };
    if !file::exists(&disk)? {
        check_leads()?;
        let is_vacant = larder_engine::is_vacant(&disk)
            .and_then(|is_vacant| Ok(is_vacant && !crate::cp::has_files(&disk)?));
        if !is_vacant.map_err(|error| ClusterError::Store(error.into()))? {
            return Err(ClusterError::LoneData { path });
        }
        let state = State::fresh();
        return Ok((ClusterFile::create(disk, &state)?, state));
    }
    let (file, state) = ClusterFile::open(disk)?;
    state.check_standing(&path)?;
    match &state.charter {
        None => check_leads()?,
        Some(charter) if charter.name != options.name => {
            return Err(ClusterError::OtherName {
                path,
                theirs: charter.name.clone(),
                given: options.name.clone(),
            });
        }
        Some(_) => {}
    }
    Ok((file, state))
}
