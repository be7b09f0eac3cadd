//! What the cluster's tasks share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, OnceCell, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::control::{self, Line};
use super::ledger::Ledger;
use super::message::Report;
use super::raft::Raft;
use super::state::{Applied, State, Vote};
use super::status::{Waiting, log_changes};
use super::{
    Charter, ClusterError, ClusterOptions, Contacts, Incarnation, Link, LinkNumber, MEMBERS_MAX,
    MemberId, ObjectGroup, Purpose, Seat, Table, addresses, rounds,
};

pub struct Shared {
    pub options: ClusterOptions,
    pub began_alone: bool,
    /// It had shared objects before it had a cluster. Set under the ledger's lock.
    pub has_lone_objects: AtomicBool,
    /// Their files have yet to be read, so its mark is not known.
    pub has_unread_objects: AtomicBool,
    pub listens_at: SocketAddr,
    /// Where a peer has last seen this member.
    pub seen_at: Mutex<Option<String>>,
    pub path: PathBuf,
    /// Tells this process from any other on a copy of its directory.
    pub life: u64,
    pub ledger: Ledger,
    // These four are set in this order.
    pub founded: OnceLock<Founded>,
    pub address: OnceLock<String>,
    pub raft: OnceCell<Raft>,
    pub entered: OnceLock<Incarnation>,
    pub on_founded: Notify,
    pub on_asked_to_grow: Notify,
    pub admitting: tokio::sync::Mutex<()>,
    pub well: AtomicBool,
    pub stopping: CancellationToken,
    /// It wants another member to be the Raft leader.
    pub resigns: AtomicBool,
    pub on_resigning: Notify,
    /// The last vote saved.
    pub leadership: watch::Sender<Option<Vote>>,
    pub waiting: Mutex<Waiting>,
    pub arrivals: mpsc::Sender<(Purpose, Link)>,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    pub failure: OnceLock<ClusterError>,
    /// The newest committed table known, from Raft or from a peer.
    pub tables: watch::Sender<Arc<Table>>,
    /// One for each peer, and for any that was admitted after this member's table.
    lines: Mutex<BTreeMap<MemberId, Arc<Line>>>,
    /// Locked before the ledger.
    contacts: Mutex<Contacts>,
    links_dialled: AtomicU64,
}

pub struct Founded {
    pub charter: Charter,
    pub me: MemberId,
}

impl Shared {
    pub fn new(
        options: ClusterOptions,
        began_alone: bool,
        listens_at: SocketAddr,
        path: PathBuf,
        state: State,
        arrivals: mpsc::Sender<(Purpose, Link)>,
    ) -> Self {
        Self {
            options,
            began_alone,
            has_lone_objects: false.into(),
            has_unread_objects: false.into(),
            listens_at,
            seen_at: Mutex::default(),
            address: OnceLock::new(),
            path,
            life: rand::random(),
            ledger: Ledger::new(state),
            founded: OnceLock::new(),
            raft: OnceCell::new(),
            entered: OnceLock::new(),
            on_founded: Notify::new(),
            on_asked_to_grow: Notify::new(),
            admitting: ().into(),
            well: true.into(),
            stopping: CancellationToken::new(),
            resigns: false.into(),
            on_resigning: Notify::new(),
            lines: Mutex::default(),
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

    /// Makes this member part of a cluster for good. `applied` has a seat for it.
    pub async fn bind(
        self: &Arc<Self>,
        charter: Charter,
        mut applied: Applied,
        how: &str,
    ) -> Result<(), ClusterError> {
        let members = applied.table.members.len();
        {
            let mut state = self.ledger.state();
            if self.has_lone_objects.load(Relaxed) {
                Arc::make_mut(&mut applied.table).objects = ObjectGroup::of_lone_member();
            }
            // Raft wants no log to be of a later term than its vote.
            let (term, me) = (applied.through.term, applied.table.member_with(state.uid));
            state.vote = me.filter(|_| term > 0).map(|candidate| Vote {
                term,
                candidate,
                committed: false,
            });
            (state.charter, state.applied) = (Some(charter.clone()), applied);
            state.recovering = None;
        }
        self.save().await?;
        let cluster = format!("{:032x}", charter.id);
        tracing::info!(cluster, name = charter.name, members, "{how}");
        self.wait_for(None);
        self.take_seat(charter);
        Ok(())
    }

    /// Starts to act on a charter that is on disk.
    pub fn take_seat(self: &Arc<Self>, charter: Charter) {
        let (uid, table) = {
            let state = self.ledger.state();
            (state.uid, state.applied.table.clone())
        };
        let me = table.member_with(uid).expect("it seats this member");
        self.tables.send_replace(table.clone());
        *self.contacts.lock() = Contacts::new(me, self.options.clock.steady());
        self.founded.get_or_init(|| Founded { charter, me });
        self.follow(&table);
        self.spawn(rounds::keep_watch(self.clone()));
        self.spawn(addresses::keep_searching(self.clone()));
        self.on_founded.notify_waiters();
    }

    /// The one address that it listens at, unless it listens at all of its host's.
    pub fn bound_address(&self) -> Option<String> {
        (!self.listens_at.ip().is_unspecified()).then(|| self.listens_at.to_string())
    }

    /// This member's seat in the table.
    pub fn seat(&self) -> Seat {
        self.table().members[&self.founded().me].clone()
    }

    /// The seat that it would ask for.
    pub fn own_seat(&self, address: &str) -> Result<Seat, ClusterError> {
        let seat = self.options.seat(self.ledger.state().uid, address);
        let longest = Seat {
            incarnation: Incarnation(u64::MAX),
            life: u64::MAX,
            ..seat.clone()
        };
        let problem = || format!("the address `{address}`, the host or the zone is too long");
        (longest.is_sound().then_some(seat)).ok_or_else(|| ClusterError::Options(problem()))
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

    /// A table without this member is not published: it ends the member instead.
    pub fn publish(self: &Arc<Self>, table: Arc<Table>) {
        if table.has_forgotten(self.founded().me) {
            self.ledger.state().forgotten = true;
            return;
        }
        let mut old = table.clone();
        let is_newer = table.members.contains_key(&self.founded().me)
            && self.tables.send_if_modified(|known| {
                let is_newer = table.version > known.version;
                if is_newer {
                    std::mem::swap(known, &mut old);
                }
                is_newer
            });
        if is_newer && (old.members != table.members || old.roster != table.roster) {
            log_changes(&old, &table);
            self.follow(&table);
        }
    }

    pub fn line(&self, peer: MemberId) -> Option<Arc<Line>> {
        self.lines.lock().get(&peer).cloned()
    }

    pub fn lines(&self) -> BTreeMap<MemberId, Arc<Line>> {
        self.lines.lock().clone()
    }

    /// Notes where a peer has been met. One that the table does not have yet is dialled too, since
    /// it has a newer table.
    pub fn hint(self: &Arc<Self>, peer: MemberId, address: String) {
        if !self.table().has_forgotten(peer) && self.lines.lock().len() < 2 * MEMBERS_MAX {
            self.keep_line(peer);
        }
        if let Some(line) = self.line(peer) {
            *line.hint.lock() = Some(address);
        }
    }

    /// Names some peers, and says what is wrong with each.
    pub fn troubles(&self, is_missing: impl Fn(MemberId) -> bool) -> String {
        let (table, lines) = (self.table(), self.lines());
        let missing = lines.iter().filter(|&(&peer, _)| is_missing(peer));
        let described = missing.filter_map(|(&peer, line)| {
            let trouble = line.trouble.lock();
            let trouble = trouble.as_deref().unwrap_or("it has not answered");
            Some(format!("{} ({trouble})", table.address(peer)?))
        });
        described.collect::<Vec<_>>().join(", ")
    }

    /// The last Raft leader that this member has known, alive or not.
    pub fn leader(&self) -> Option<MemberId> {
        let vote = (*self.leadership.borrow())?;
        vote.committed.then_some(vote.candidate)
    }

    pub fn contacts(&self) -> Contacts {
        self.contacts_now().clone()
    }

    pub fn own_report(&self) -> Report {
        (self.contacts_now().report(self.founded().me)).unwrap_or_default()
    }

    pub fn hear(self: &Arc<Self>, peer: MemberId, report: Report, table: Option<Arc<Table>>) {
        // First, so that whoever hears the peer knows the voters that it knows.
        if let Some(table) = table.filter(|table| self.founded().charter.fits(table)) {
            self.publish(table);
        }
        if self.table().members.contains_key(&peer) {
            let mut state = self.ledger.state();
            let seen = state.seen.entry(peer).or_default();
            *seen = report.mark.max(*seen);
        }
        let mut contacts = self.contacts.lock();
        contacts.advance(self.options.clock.steady());
        contacts.hear(peer, report);
    }

    /// None until the member has entered, and once it has stopped.
    pub fn next_link_number(&self) -> Option<LinkNumber> {
        Some(LinkNumber {
            incarnation: *self.entered.get().filter(|_| !self.stop.is_cancelled())?,
            count: self.links_dialled.fetch_add(1, Relaxed),
        })
    }

    fn follow(self: &Arc<Self>, table: &Table) {
        self.contacts.lock().follow(table);
        (self.ledger.state().seen).retain(|&id, _| !table.has_forgotten(id));
        self.lines.lock().retain(|&id, _| !table.has_forgotten(id));
        table.members.keys().for_each(|&peer| self.keep_line(peer));
    }

    fn keep_line(self: &Arc<Self>, peer: MemberId) {
        if peer != self.founded().me {
            self.lines.lock().entry(peer).or_insert_with(|| {
                let line = Arc::<Line>::default();
                self.spawn(control::keep_dialling(self.clone(), peer, line.clone()));
                line
            });
        }
    }

    fn contacts_now(&self) -> MutexGuard<'_, Contacts> {
        let (leader, table) = (self.leader(), self.table());
        let mut contacts = self.contacts.lock();
        contacts.advance(self.options.clock.steady());
        // Read first: whoever sees the member entered sees the mark that it entered with.
        let entered = self.entered.get().is_some();
        let object_promises = self.ledger.state().object_promises;
        let own = Report {
            mark: self.ledger.saved_mark().with(object_promises),
            entered,
            well: entered && self.well.load(Relaxed),
            stopping: self.stopping.is_cancelled(),
            is_led: leader.is_some_and(|leader| contacts.hears(leader)),
            ..Report::default()
        };
        // The roster in the log may be committed, and the table's voters gone for ever.
        let state = self.ledger.state();
        contacts.reflect(
            own,
            state.pending_roster().into_iter().chain([&table.roster]),
        );
        contacts
    }
}
