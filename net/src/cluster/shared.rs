//! What the cluster's tasks share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, OnceCell, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::charter::Terms;
use super::control::{self, Line};
use super::ledger::Ledger;
use super::message::Report;
use super::raft::Raft;
use super::state::{State, Vote};
use super::status::Waiting;
use super::{
    Charter, ClusterError, ClusterOptions, Contacts, Incarnation, Link, LinkNumber, MemberId,
    Purpose, Table, rounds,
};

pub struct Shared {
    pub options: ClusterOptions,
    pub terms: Terms,
    pub path: PathBuf,
    /// Tells this process from any other on a copy of its directory.
    pub life: u64,
    pub ledger: Ledger,
    // These three are set in this order.
    pub founded: OnceLock<Founded>,
    pub raft: OnceCell<Raft>,
    pub entered: OnceLock<Incarnation>,
    pub on_founded: Notify,
    pub well: AtomicBool,
    /// The last vote saved.
    pub leadership: watch::Sender<Option<Vote>>,
    pub waiting: Mutex<Waiting>,
    pub arrivals: mpsc::Sender<(Purpose, Link)>,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    pub failure: OnceLock<ClusterError>,
    /// The newest committed table known, from Raft or from a peer.
    pub tables: watch::Sender<Arc<Table>>,
    contacts: Mutex<Contacts>,
    links_dialled: AtomicU64,
}

pub struct Founded {
    pub charter: Charter,
    pub me: MemberId,
    /// One for each member. This member's own is never up.
    pub lines: Vec<Line>,
}

impl Shared {
    pub fn new(
        options: ClusterOptions,
        terms: Terms,
        path: PathBuf,
        state: State,
        arrivals: mpsc::Sender<(Purpose, Link)>,
    ) -> Self {
        Self {
            options,
            terms,
            path,
            life: rand::random(),
            ledger: Ledger::new(state),
            founded: OnceLock::new(),
            raft: OnceCell::new(),
            entered: OnceLock::new(),
            on_founded: Notify::new(),
            well: true.into(),
            leadership: watch::Sender::default(),
            waiting: Mutex::default(),
            arrivals,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            failure: OnceLock::new(),
            tables: watch::Sender::default(),
            contacts: Mutex::default(),
            links_dialled: 0.into(),
        }
    }

    /// Runs `work` until the member stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.stop.clone().run_until_cancelled_owned(work);
        tokio::spawn(self.tasks.track_future(work));
    }

    /// Stops everything, so that a member in doubt makes no more promises.
    pub fn fail(&self, error: ClusterError) {
        if !self.stop.is_cancelled() {
            _ = self.failure.set(error);
            self.stop.cancel();
        }
    }

    pub fn reason_for_stop(&self) -> ClusterError {
        self.failure.get().cloned().unwrap_or(ClusterError::Stopped)
    }

    pub async fn save(&self) -> Result<(), ClusterError> {
        match self.ledger.save().await {
            true => Ok(()),
            false => Err(self.reason_for_stop()),
        }
    }

    pub fn check_terms(&self, charter: &Charter) -> Result<(), ClusterError> {
        let (given, founded) = (&self.terms, charter.terms());
        if given.addresses.is_empty() || *given == founded {
            Ok(())
        } else if given.addresses == founded.addresses {
            tracing::warn!(%founded, "ignoring settings that were fixed at founding");
            Ok(())
        } else {
            Err(ClusterError::OtherMembers {
                path: self.path.clone(),
                founded: founded.addresses.join(","),
                given: given.addresses.join(","),
            })
        }
    }

    /// Starts to act on a charter that is on disk.
    pub fn take_seat(self: &Arc<Self>, charter: Charter) {
        let (uid, table) = {
            let state = self.ledger.state();
            (state.uid, state.applied.table.clone())
        };
        let me = charter.member_with(uid).expect("it names this member");
        self.tables.send_replace(table);
        *self.contacts.lock() =
            Contacts::new(me, charter.founders.len(), self.options.clock.steady());
        let lines = charter.members().map(|_| Line::default()).collect();
        let founded = self.founded.get_or_init(|| Founded { charter, me, lines });
        for peer in founded.peers() {
            self.spawn(control::keep_dialling(self.clone(), peer));
        }
        self.spawn(rounds::keep_watch(self.clone()));
        self.on_founded.notify_waiters();
    }

    pub fn founded(&self) -> &Founded {
        self.founded.get().expect("the charter is known")
    }

    pub fn table(&self) -> Arc<Table> {
        self.tables.borrow().clone()
    }

    pub async fn table_after(&self, version: u64) -> Arc<Table> {
        let mut tables = self.tables.subscribe();
        let table = tables.wait_for(|table| table.version > version).await;
        table.expect("the sender is in `self`").clone()
    }

    pub fn publish(&self, table: Arc<Table>) {
        self.tables.send_if_modified(|known| {
            let is_newer = table.version > known.version;
            if is_newer {
                *known = table;
            }
            is_newer
        });
    }

    /// The last Raft leader that this member has known, alive or not.
    pub fn leader(&self) -> Option<MemberId> {
        let vote = (*self.leadership.borrow())?;
        vote.committed.then_some(vote.candidate)
    }

    pub fn contacts(&self) -> Contacts {
        self.contacts_now().clone()
    }

    pub fn hear(&self, peer: MemberId, report: Report, table: Option<Arc<Table>>) {
        {
            let mut state = self.ledger.state();
            let seen = state.seen.entry(peer).or_default();
            *seen = report.mark.max(*seen);
        }
        self.contacts_now().hear(peer, report);
        if let Some(table) = table.filter(|table| self.founded().charter.fits(table)) {
            self.publish(table);
        }
    }

    /// None until the member has entered, and once it has stopped.
    pub fn next_link_number(&self) -> Option<LinkNumber> {
        Some(LinkNumber {
            incarnation: *self.entered.get().filter(|_| !self.stop.is_cancelled())?,
            count: self.links_dialled.fetch_add(1, Relaxed),
        })
    }

    fn contacts_now(&self) -> MutexGuard<'_, Contacts> {
        let leader = self.leader();
        let mut contacts = self.contacts.lock();
        // Read first: whoever sees the member entered sees the mark that it entered with.
        let entered = self.entered.get().is_some();
        let own = Report {
            mark: self.ledger.saved_mark(),
            entered,
            well: entered && self.well.load(Relaxed),
            hears: 0,
            is_led: leader.is_some_and(|leader| contacts.hears(leader)),
        };
        contacts.advance(self.options.clock.steady(), own);
        contacts
    }
}

impl Founded {
    pub fn peers(&self) -> impl Iterator<Item = MemberId> {
        self.charter.members().filter(|&member| member != self.me)
    }

    pub fn line(&self, peer: MemberId) -> &Line {
        &self.lines[peer.index()]
    }

    /// Names some peers, and says what is wrong with each.
    pub fn troubles(&self, is_missing: impl Fn(MemberId) -> bool) -> String {
        let described = self.peers().filter(|&peer| is_missing(peer)).map(|peer| {
            let trouble = self.line(peer).trouble.lock();
            let trouble = trouble.as_deref().unwrap_or("it has not answered");
            format!("{} ({trouble})", self.charter.address(peer))
        });
        described.collect::<Vec<_>>().join(", ")
    }
}
