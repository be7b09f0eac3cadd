//! What the members agree on, and how they reach each other. It knows nothing of maps.
//!
//! A member goes through three stages. It is *founded* once its disk holds a [`Charter`], and from
//! then on trades heartbeats. It *votes* once peers have vouched for its directory. It has
//! *entered* once its start is in the [`Table`], and only then has links for data.
//! `docs/peers.md` describes the file and the protocol.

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
mod placement;
mod planner;
mod proposal;
mod raft;
mod rounds;
mod shared;
mod state;
mod status;
mod table;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use larder_engine::disk::Disk;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::DropGuard;

pub use charter::{BACKUPS_MAX, Charter, Founder, MEMBERS_MAX};
pub use contacts::Contacts;
pub use error::ClusterError;
pub use file::{FileHealth, check, remembered_charter};
pub use link::{Link, LinkNumber, LinkReader, LinkWriter, Purpose};
pub use status::{MemberStatus, Status};
pub use table::{Command, Edit, Epoch, Incarnation, Loss, MemberId, Partition, Seat, Site, Table};

use self::charter::Terms;
use self::file::ClusterFile;
use self::shared::Shared;
use self::state::State;
use crate::clock::{Clock, SystemClock};
use crate::connection::Stream;

/// One of each purpose from every peer, twice over.
const ARRIVALS_MAX: usize = 4 * MEMBERS_MAX;

/// One member's part in a cluster. Dropping the last clone ends its tasks.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    arrivals: Arc<Mutex<mpsc::Receiver<(Purpose, Link)>>>,
    has_entered_before: bool,
    _stop: Arc<DropGuard>,
}

#[derive(Clone)]
pub struct ClusterOptions {
    /// The `host:port` of every founder, this one too, in any order. It may be empty if the disk
    /// remembers a cluster.
    pub members: Vec<String>,
    /// Fixed at founding.
    pub backups: u8,
    /// Fixed at founding.
    pub partitions: u16,
    pub clock: Arc<dyn Clock>,
    /// Every peer connection goes through it, so that a simulation can break them.
    pub wrap: Arc<dyn Fn(TcpStream) -> Box<dyn Stream> + Send + Sync>,
}

impl ClusterOptions {
    pub fn new(members: Vec<String>) -> Self {
        Self {
            members,
            backups: 2,
            partitions: 271,
            clock: Arc::new(SystemClock),
            wrap: Arc::new(|stream| Box::new(stream)),
        }
    }
}

impl Cluster {
    /// Whether the disk has a `cluster` file.
    pub fn is_remembered(disk: &Arc<dyn Disk>) -> Result<bool, ClusterError> {
        file::exists(disk)
    }

    /// Starts to answer peers, and to found a cluster if the disk remembers none.
    pub fn start(
        disk: Arc<dyn Disk>,
        listener: TcpListener,
        options: ClusterOptions,
    ) -> Result<Self, ClusterError> {
        let terms = Terms::new(&options.members, options.partitions, options.backups)?;
        let path = disk.path().into();
        let (file, state) = open(disk, &terms)?;
        let (charter, has_entered_before) = (state.charter.clone(), state.mark.incarnation.0 > 0);
        let (arrive, arrivals) = mpsc::channel(ARRIVALS_MAX);
        let shared = Arc::new(Shared::new(options, terms, path, state, arrive));
        let it = shared.clone();
        if let Some(charter) = charter {
            shared.check_terms(&charter)?;
            shared.take_seat(charter);
        } else {
            shared.spawn(async move {
                if let Err(error) = founding::found(&it).await {
                    it.fail(error);
                }
            });
        }
        shared.spawn(hello::listen(shared.clone(), listener));
        let it = shared.clone();
        tokio::spawn(shared.tasks.track_future(async move {
            let fail = |error| it.fail(error);
            it.ledger.keep_saving(file, &it.stop, fail).await;
        }));
        Ok(Self {
            _stop: Arc::new(shared.stop.clone().drop_guard()),
            shared,
            arrivals: Arc::new(arrivals.into()),
            has_entered_before,
        })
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

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, ClusterError>>,
    ) -> Result<T, ClusterError> {
        let ended = self.shared.stop.run_until_cancelled(work).await;
        ended.unwrap_or_else(|| Err(self.shared.reason_for_stop()))
    }
}

fn open(disk: Arc<dyn Disk>, terms: &Terms) -> Result<(ClusterFile, State), ClusterError> {
    let path = disk.path().into();
    let no_members = || ClusterError::Options("give the list of its members".into());
    if file::exists(&disk)? {
        return match ClusterFile::open(disk)? {
            (_, state) if state.behind => Err(ClusterError::Behind { path }),
            (_, state) if state.charter.is_none() && terms.addresses.is_empty() => {
                Err(no_members())
            }
            opened => Ok(opened),
        };
    }
    if terms.addresses.is_empty() {
        return Err(no_members());
    }
    if !larder_engine::is_vacant(&disk).map_err(|error| ClusterError::Store(error.into()))? {
        return Err(ClusterError::LoneData { path });
    }
    let state = State {
        uid: rand::random(),
        ..State::default()
    };
    Ok((ClusterFile::create(disk, &state)?, state))
}

fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every length is known")
}
