//! Keeping the copies of each partition equal. This is plain synchronous code under the member's
//! lock, and is handed the time. `member::peers` moves its bytes.
//!
//! - A primary streams each change to the other copies, and a reply waits until all that count
//!   have it safe ([`lead`], [`stream`]).
//! - It serves only while each of them has granted it a lease. A copy that is promoted first waits
//!   out the lease that it gave ([`source`]).
//! - A copy that meets a later epoch stops following, and says so ahead of any later
//!   acknowledgement. So an old primary can neither read nor get a write acknowledged.
//! - Whenever a copy may differ, it is compared ([`comparison`]). If it counts, the partition is
//!   frozen meanwhile.

mod announcements;
mod comparison;
mod follower;
mod gate;
mod lead;
pub mod message;
mod needs;
mod pace;
mod primary;
mod source;
mod stream;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use larder_engine::{Change, Map, Position, Revision, Store, Timestamp};

pub use follower::Arrival;
pub use gate::{Closed, Gate};
pub use needs::Needs;
pub(crate) use needs::{Need, Safety};

use self::announcements::Announcements;
use self::lead::Lead;
use self::source::Source;
use self::stream::Streams;
use crate::cluster::{Command, Contacts, Epoch, MemberId, Partition, Table};
use crate::names::{Names, Placement};
use crate::topic::Topics;

/// How long a primary may read after asking a copy.
const LEASE: Duration = Duration::from_millis(600);
/// How long the copy then keeps from leading. Clocks that are 5% fast and 5% slow are covered.
const LEASE_GIVEN: Duration = Duration::from_millis(670);
/// Primaries are evened out once copies have stopped moving, or none has arrived for this long.
const MOVE_TIME_MAX: Duration = Duration::from_secs(2);
/// The most that a stream leaves unacknowledged, give or take one request.
pub const WINDOW_BYTES: u64 = if cfg!(madsim) { 32 << 10 } else { 8 << 20 };

/// How long a peer may take over this many bytes before its link is given up.
pub fn patience(bytes: u64) -> Duration {
    const SLOW_BYTES_PER_MILLISECOND: u64 = 10 << 10;
    Duration::from_millis(2000 + bytes / SLOW_BYTES_PER_MILLISECOND)
}

pub struct Replication {
    me: MemberId,
    table: Arc<Table>,
    contacts: Contacts,
    /// By partition.
    slots: Vec<Slot>,
    streams: Streams,
    sources: BTreeMap<MemberId, Source>,
    announcements: Announcements,
    /// The partitions that the ops now running have used.
    touched: Vec<u16>,
    rounds: u64,
    repaired_entries: u64,
    /// Until then copies are being filled, which would draw out the pause of a hand-over.
    moving_until: Duration,
    /// Whether acknowledgements can skip the review.
    is_steady: bool,
    has_news: bool,
}

/// The rest of the member's state, and the time.
pub struct Context<'a> {
    pub store: &'a mut Store,
    pub names: &'a mut Names,
    pub topics: &'a Topics,
    pub now: Duration,
    pub date: Timestamp,
}

/// Our part in one partition.
struct Slot {
    role: Role,
    /// The latest that we have heard of.
    epoch: Epoch,
    /// When the last lease that we gave for it runs out.
    fenced_until: Duration,
    /// A primary has said that we hold a copy at this version of the row, which our own table may
    /// not have reached.
    held_at_version: u64,
    /// The epoch in which we stepped aside for a later copy, unless we have since been its equal.
    /// If the partition comes straight back, that copy cannot lead, and we do not try again.
    deferred_in: Option<Epoch>,
    /// The last epoch that we led, and how far its changes were safe when it ended.
    ended: Option<(Epoch, Position)>,
}

enum Role {
    Idle,
    Following(MemberId),
    Leading(Box<Lead>),
}

/// Why a link is closed.
#[derive(Debug, thiserror::Error)]
pub enum Breach {
    #[error("{0}")]
    Link(#[from] std::io::Error),
    #[error("the member is silent")]
    Silent,
    #[error("the member has stopped answering on it; check its disk and the network")]
    Stuck,
    #[error("a later link has taken its place")]
    Replaced,
    #[error("what the member sent makes no sense ({0}); run the same release on all members")]
    Malformed(&'static str),
    #[error("the members cut the map {0:?} differently; give all the same --redis-db")]
    OtherPlacement(String),
    #[error(transparent)]
    Store(#[from] larder_engine::Error),
}

impl Breach {
    /// Opens a map that another member has named.
    pub fn open_map(
        names: &mut Names,
        store: &mut Store,
        name: &str,
        placement: Placement,
    ) -> Result<Map, Self> {
        let map = names.open(store, name, placement)?;
        match names.of(map.number()).placement == placement {
            true => Ok(map),
            false => Err(Self::OtherPlacement(name.into())),
        }
    }
}

impl From<postcard::Error> for Breach {
    fn from(_: postcard::Error) -> Self {
        Self::Malformed("a frame cannot be decoded")
    }
}

/// This member's copy of a partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CopyReport {
    pub partition: u16,
    pub leading: Option<Epoch>,
    pub serving: bool,
    /// Equal on equal copies.
    pub digest: u64,
    pub entries: u64,
    pub latest: Revision,
}

impl Replication {
    /// It leads nothing until it [adopts](Replication::adopt) a table.
    pub fn new(me: MemberId, table: Arc<Table>, contacts: Contacts, now: Duration) -> Self {
        let slots = table.partitions.iter().map(|row| Slot {
            role: Role::Idle,
            epoch: row.epoch,
            // Our last life may have given a lease a moment ago, unless it never followed anyone.
            fenced_until: match (row.epoch, row.primary) {
                (Epoch(1), Some(first)) if first == me => now,
                _ => now + LEASE_GIVEN,
            },
            held_at_version: 0,
            deferred_in: None,
            ended: None,
        });
        Self {
            me,
            slots: slots.collect(),
            table,
            contacts,
            streams: Streams::default(),
            sources: BTreeMap::new(),
            announcements: Announcements::default(),
            touched: Vec::new(),
            rounds: 0,
            repaired_entries: 0,
            moving_until: Duration::ZERO,
            is_steady: false,
            has_news: false,
        }
    }

    pub fn adopt(&mut self, table: Arc<Table>, contacts: Contacts, context: &mut Context) {
        let life_in = |table: &Table| table.members.get(&self.me).map(|seat| seat.life);
        let is_ours = life_in(&table) == life_in(&self.table);
        for (number, row) in (0..).zip(&table.partitions) {
            self.learn_epoch(number, row.epoch, context);
            let slot = &mut self.slots[usize::from(number)];
            let leads = is_ours && row.primary == Some(self.me) && row.epoch == slot.epoch;
            match &mut slot.role {
                Role::Leading(lead) if leads => lead.adopt(row),
                Role::Leading(_) => self.resign(number, context),
                _ if leads => {
                    let is_free = row.handed_over || planted!(LeadBeforeLeaseEnds);
                    let starts_at = if is_free {
                        context.now
                    } else {
                        context.now.max(slot.fenced_until)
                    };
                    slot.role = Role::Leading(Lead::new(number, self.me, row, starts_at).into());
                    context.store.restart_idle_clocks(number, context.date);
                    let (epoch, handed_over) = (row.epoch.0, row.handed_over);
                    tracing::debug!(partition = number, epoch, handed_over, "began to lead");
                }
                _ => {}
            }
            let held_at_version = self.slots[usize::from(number)].held_at_version;
            let is_current = row.version >= held_at_version || planted!(DropCopyOnStaleTable);
            if is_ours && !row.is_held_by(self.me) && is_current {
                self.give_up_copy(number, table.version, context);
            }
        }
        for (&member, seat) in &table.members {
            let stream = self.streams.get(member);
            if stream.is_some_and(|stream| stream.incarnation < seat.incarnation) {
                self.forget_stream(member, context.now);
            }
        }
        if is_ours {
            self.note_moves(&table, context.now);
            self.table = table;
        }
        self.tick(contacts, context);
    }

    pub fn tick(&mut self, contacts: Contacts, context: &mut Context) {
        self.contacts = contacts;
        self.review(context);
    }

    /// Passes on what the store has done. This ends every hold of the lock that may change it.
    pub fn follow_store(&mut self, context: &mut Context) {
        self.stream_changes(context);
        if context.store.has_new_damage() {
            for number in context.store.take_damaged() {
                self.note_damage(number, context);
            }
            self.review(context);
        }
        self.announce(context);
        let is_backed_up = self.streams.iter().any(|stream| stream.is_backed_up());
        context.store.set_sweeping(!is_backed_up);
    }

    /// What we ask of the table. Asking twice does no harm.
    pub fn proposal(&self) -> Option<Command> {
        let edits = self.leads().filter_map(|lead| {
            let edit = lead.proposal.clone()?;
            Some((lead.number, lead.row.version, edit))
        });
        let edits: Vec<_> = edits.collect();
        (!edits.is_empty()).then_some(Command::Edit(edits))
    }

    /// Whether a partition has opened, or has something to propose, since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// What makes a partition's changes so far safe. Returns `None` unless we lead it.
    pub(crate) fn need_of(&self, partition: u16) -> Option<Need> {
        let slot = &self.slots[usize::from(partition)];
        slot.lead().map(|lead| Need {
            partition,
            epoch: slot.epoch,
            through: lead.last_write,
        })
    }

    /// Drops the needs that are met.
    pub(crate) fn safety(&mut self, needs: &mut Needs) -> Safety {
        while let Some(need) = needs.copies.last() {
            let slot = &mut self.slots[usize::from(need.partition)];
            match (&mut slot.role, slot.ended) {
                (Role::Leading(lead), _) if slot.epoch == need.epoch => {
                    if lead.safe(&self.streams) < need.through {
                        return Safety::Pending;
                    }
                }
                (_, Some((epoch, safe))) if epoch == need.epoch && safe >= need.through => {}
                _ => return Safety::Unknown,
            }
            needs.copies.pop();
        }
        Safety::Safe
    }

    /// Whether we lead a partition in an epoch, or may yet learn that we do.
    pub fn may_lead(&self, partition: u16, epoch: Epoch) -> bool {
        let number = usize::from(partition);
        self.slots.get(number).is_some_and(|slot| match slot.role {
            Role::Leading(_) => slot.epoch <= epoch,
            _ => self.table.partitions[number].epoch < epoch,
        })
    }

    pub fn copies(&self, store: &Store, names: &Names) -> Vec<CopyReport> {
        let rows = (0..).zip(self.table.partitions.iter().zip(&self.slots));
        let has_entries = |number| names.parts_of(number).any(|(_, part)| store.held(part) > 0);
        let held =
            rows.filter(|&(number, (row, _))| row.is_held_by(self.me) || has_entries(number));
        let reports = held.map(|(partition, (_, slot))| {
            let parts = || names.parts_of(partition).map(|(_, part)| part);
            let digests = parts().map(|part| store.digest(part));
            CopyReport {
                partition,
                leading: slot.lead().map(|_| slot.epoch),
                serving: slot.lead().is_some_and(|lead| lead.is_open),
                digest: digests.fold(0, u64::wrapping_add),
                entries: parts().map(|part| store.held(part)).sum(),
                latest: store.latest(partition),
            }
        });
        reports.collect()
    }

    /// Whether a stop would still cost a pause that waiting could save: we lead or count somewhere,
    /// and another member that could stand in is there.
    pub fn is_needed(&self) -> bool {
        let could_help =
            |it: &MemberId| self.contacts.hears(*it) && !self.contacts.is_stopping(*it);
        self.table.partitions.iter().any(|row| {
            row.in_sync.contains(&self.me) && row.holders().filter(could_help).count() >= row.floor
        })
    }

    pub fn queued_bytes(&self) -> u64 {
        let streamed = self.streams.iter().map(|it| it.unacknowledged_bytes);
        self.announcements.bytes() + streamed.sum::<u64>()
    }

    pub fn repaired_entries(&self) -> u64 {
        self.repaired_entries
    }

    fn leads(&self) -> impl Iterator<Item = &Lead> {
        self.slots.iter().filter_map(Slot::lead)
    }

    fn note_moves(&mut self, next: &Table, now: Duration) {
        let is_whole = |row: &Partition| row.copies.iter().all(|it| row.in_sync.contains(it));
        let has_moved = |(old, new): (&Partition, &Partition)| {
            new.copies != old.copies || new.in_sync.iter().any(|it| !old.in_sync.contains(it))
        };
        if next.partitions.iter().all(is_whole) {
            self.moving_until = now;
        } else if std::iter::zip(&self.table.partitions, &next.partitions).any(has_moved) {
            self.moving_until = now + MOVE_TIME_MAX;
        }
    }

    /// Epochs come only from committed tables, so a peer's word is as good as our own table's.
    fn learn_epoch(&mut self, number: u16, epoch: Epoch, context: &mut Context) {
        if epoch > self.slots[usize::from(number)].epoch {
            self.resign(number, context);
            self.slots[usize::from(number)].epoch = epoch;
        }
    }

    /// Stops leading or following.
    fn resign(&mut self, number: u16, context: &mut Context) {
        let slot = &mut self.slots[usize::from(number)];
        match std::mem::replace(&mut slot.role, Role::Idle) {
            Role::Idle => {}
            Role::Following(member) => {
                let source = self.sources.get_mut(&member).expect("it was followed");
                slot.fenced_until = slot.fenced_until.max(source.granted_until);
                source.decline(number, context.store);
            }
            Role::Leading(mut lead) => {
                slot.ended = Some((slot.epoch, lead.safe(&self.streams)));
                context.store.set_leading(number, false);
                self.has_news = true;
                tracing::debug!(partition = number, epoch = slot.epoch.0, "ceased to lead");
            }
        }
    }

    /// Only a committed table can order this.
    fn give_up_copy(&mut self, number: u16, table: u64, context: &mut Context) {
        self.resign(number, context);
        for (_, part) in context.names.parts_of(number) {
            if context.store.held(part) > 0 {
                tracing::debug!(partition = number, table, "gave up a copy that has moved");
                let revision = Revision(0);
                let clear =
                    |store: &mut Store| store.apply(part, Change::Clear { revision }, context.date);
                // It fails only in a store that has stopped.
                let _ = context.store.overdraw(clear);
            }
        }
    }

    /// The digest now shows the damage, so a comparison finds it, and mends whichever side has it.
    fn note_damage(&mut self, number: u16, context: &mut Context) {
        tracing::warn!(partition = number, "met damage; comparing the copies");
        match self
            .slots
            .get_mut(usize::from(number))
            .map(|it| &mut it.role)
        {
            Some(Role::Leading(lead)) => lead.detach(|_| true, &self.streams, context.now),
            Some(Role::Following(_)) => self.resign(number, context),
            Some(Role::Idle) | None => {}
        }
    }
}

impl Slot {
    #[inline]
    fn lead(&self) -> Option<&Lead> {
        match &self.role {
            Role::Leading(lead) => Some(lead),
            _ => None,
        }
    }

    #[inline]
    fn lead_mut(&mut self) -> Option<&mut Lead> {
        match &mut self.role {
            Role::Leading(lead) => Some(lead),
            _ => None,
        }
    }
}
