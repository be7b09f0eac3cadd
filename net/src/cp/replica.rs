//! This member's log and machine, as Raft uses them.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use serde_bytes::ByteBuf;
use tokio::sync::{Notify, watch};
use xxhash_rust::xxh3::xxh3_64;

use super::Shared;
use super::files::{Change, Recalled};
use super::links::Links;
use super::machine::{Machine, News};
use super::round::Round;
use super::saver::Saver;
use crate::cluster::{
    Entry, EntryId, Image, Keeper, MemberId, Milestone, ObjectGroup, Payload, RaftRequest,
    Response, Roster, Snapshot, Vote,
};
use crate::encode;

/// A snapshot is taken once the log outweighs the last, and is at least this long.
const LOG_BYTES_MIN: usize = if cfg!(madsim) { 2 << 10 } else { 1 << 20 };
const ENTRY_OVERHEAD_BYTES: usize = 64;
/// An append may overshoot this by one entry.
const APPEND_BYTES: usize = 1 << 20;

pub struct Replica {
    pub me: MemberId,
    pub shared: Arc<Shared>,
    pub saver: Saver,
    pub links: Links,
    /// The last vote saved.
    pub leadership: watch::Sender<Option<Vote>>,
    /// Tells a leader that there may be work for a round.
    pub round_wanted: Notify,
    pub snapshot_wanted: Notify,
    /// Locked before the saver and the outbox.
    state: Mutex<State>,
}

pub struct State {
    pub machine: Machine,
    pub applied: Milestone,
    vote: Option<Vote>,
    /// The latest snapshot.
    image: Image,
    log: BTreeMap<u64, Entry>,
    bytes_since_image: usize,
}

impl Replica {
    /// The saver has what it takes to make the files agree with the group's era.
    pub fn new(shared: Arc<Shared>, me: MemberId, group: &ObjectGroup, recalled: Recalled) -> Self {
        let saver = Saver::new();
        let first = Milestone {
            roster: Roster::of_voters(group.founders.clone()),
            ..Milestone::default()
        };
        let is_current = recalled.standing.era == group.era && recalled.image.is_some();
        let mut state = State::of(recalled, first.clone());
        if !is_current {
            state = match group.era > 0 && group.founders.contains(&me) {
                true => state.inherit(me, first.roster, shared.date_micros()),
                false => State::of(Recalled::default(), first),
            };
            let vote = state.vote.get_or_insert(Vote {
                term: 0,
                candidate: me,
                committed: false,
            });
            saver.note(Change::Vote(*vote));
            saver.note(Change::Era(group.era));
            saver.note(Change::TruncateAfter(0));
            saver.note(Change::Image(state.image.clone()));
        }
        #[cfg(madsim)]
        if planted!(ReuseFenceAfterRestart) {
            state.machine.forget_fences();
        }
        // Its own leadership ended with its last life.
        let leadership = watch::Sender::new(state.vote.filter(|it| it.candidate != me));
        Self {
            me,
            links: Links::default(),
            shared,
            saver,
            leadership,
            round_wanted: Notify::new(),
            snapshot_wanted: Notify::new(),
            state: state.into(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The last leader that this member has known, alive or not, and its term.
    pub fn leader(&self) -> Option<(MemberId, u64)> {
        let vote = (*self.leadership.borrow())?;
        vote.committed.then_some((vote.candidate, vote.term))
    }

    /// The term in which this member leads.
    pub fn own_term(&self) -> Option<u64> {
        let (leader, term) = self.leader()?;
        (leader == self.me).then_some(term)
    }

    async fn save(&self) -> io::Result<()> {
        match self.saver.save().await {
            true => Ok(()),
            false => Err(io::Error::other("the member is stopping")),
        }
    }
}

impl State {
    /// The newest roster that is not known to be committed.
    pub fn pending_roster(&self) -> Option<&Roster> {
        let unapplied = self.log.range(self.applied.through.index + 1..);
        unapplied.rev().find_map(|(_, entry)| match &entry.payload {
            Payload::Roster(roster) => Some(roster),
            _ => None,
        })
    }

    fn of(recalled: Recalled, first: Milestone) -> Self {
        let (image, machine) = recalled.image.unwrap_or_else(|| {
            let machine = Machine::default();
            (image_of(&machine, first), machine)
        });
        Self {
            machine,
            applied: image.milestone.clone(),
            vote: recalled.standing.vote,
            image,
            log: recalled.log,
            bytes_since_image: 0,
        }
    }

    /// Begins a new era with all that the old log holds, since any of it may have been committed.
    /// The others start empty, and an entry that they cannot have makes them take a snapshot.
    fn inherit(mut self, me: MemberId, roster: Roster, date_micros: i64) -> Self {
        for entry in std::mem::take(&mut self.log).values() {
            self.apply(entry, me);
        }
        self.machine.recover(date_micros);
        let through = EntryId {
            term: self.applied.through.term + 1,
            index: self.applied.through.index + 1,
        };
        self.applied = Milestone {
            through,
            roster_entry: through,
            roster,
        };
        self.image = image_of(&self.machine, self.applied.clone());
        self.vote = Some(Vote {
            term: through.term,
            candidate: me,
            committed: false,
        });
        self
    }

    fn apply(&mut self, entry: &Entry, me: MemberId) -> News {
        self.applied.through = entry.id;
        self.bytes_since_image += weight_of(entry);
        match &entry.payload {
            Payload::Blank => self.machine.note_election(),
            Payload::Roster(roster) => {
                self.machine.keep_members(&roster.listeners);
                (self.applied.roster, self.applied.roster_entry) = (roster.clone(), entry.id);
            }
            Payload::Calls(round) => {
                let round = postcard::from_bytes::<Round>(round).unwrap_or_default();
                let members = &self.applied.roster.listeners;
                return self.machine.apply(&round, entry.id.term, members, me);
            }
            Payload::Command(_) => {}
        }
        News::default()
    }

    fn last_entry(&self) -> EntryId {
        let last = self.log.values().next_back().map(|it| it.id);
        last.unwrap_or_default().max(self.applied.through)
    }
}

impl Keeper for Replica {
    fn vote(&self) -> Option<Vote> {
        self.state().vote
    }

    fn save_vote(&self, vote: Vote) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            self.saver.note(Change::Vote(vote));
            self.save().await?;
            self.state().vote = Some(vote);
            let (term, candidate, committed) = (vote.term, vote.candidate.0, vote.committed);
            tracing::debug!(term, candidate, committed, "saved a vote for the objects");
            if committed && vote.candidate == self.me {
                tracing::info!(term, "now leads the locks and counters");
            }
            self.leadership.send_replace(Some(vote));
            self.shared.outbox_changed.notify_one();
            Ok(())
        })
    }

    fn last_entry(&self) -> EntryId {
        self.state().last_entry()
    }

    fn entries(&self, range: Range<u64>, for_sending: bool) -> Vec<Entry> {
        let (state, mut bytes) = (self.state(), 0);
        let entries = state.log.range(range.start..).map(|(_, entry)| entry);
        let wanted = entries.take_while(|entry| {
            let has_room = !for_sending || bytes < APPEND_BYTES;
            bytes += weight_of(entry);
            entry.id.index < range.end && has_room
        });
        wanted.cloned().collect()
    }

    fn append(&self, entries: Vec<Entry>, saved: Box<dyn FnOnce() + Send>) {
        let mut state = self.state();
        (state.log).extend(entries.iter().map(|it| (it.id.index, it.clone())));
        self.saver.note(Change::Append(entries));
        self.saver.save_then(saved);
    }

    fn truncate_after(&self, index: u64) {
        tracing::debug!(index, "dropped calls that were never committed");
        let mut state = self.state();
        state.log.split_off(&(index + 1));
        self.saver.note(Change::TruncateAfter(index));
    }

    fn purge_through(&self, index: u64) {
        let mut state = self.state();
        state.log = state.log.split_off(&(index + 1));
    }

    fn milestone(&self) -> Milestone {
        self.state().applied.clone()
    }

    fn apply(&self, entry: Entry) -> u64 {
        let mut state = self.state();
        #[cfg(madsim)]
        if planted!(ExpireSessionByLocalClock) {
            state.machine.expire_by_date(self.shared.clock.wall());
        }
        let news = state.apply(&entry, self.me);
        let index = entry.id.index;
        tracing::trace!(
            index,
            hash = xxh3_64(&encode(&(entry.id, &state.machine))),
            "applied calls"
        );
        if state.bytes_since_image >= LOG_BYTES_MIN.max(state.image.machine.len()) {
            state.bytes_since_image = 0;
            self.snapshot_wanted.notify_one();
        }
        drop(state);
        if entry.payload == Payload::Blank {
            self.round_wanted.notify_one();
        }
        self.shared.hear(news);
        index
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::Objects(self.state().image.clone())
    }

    fn take_snapshot(&self) -> Snapshot {
        let mut state = self.state();
        state.image = image_of(&state.machine, state.applied.clone());
        self.saver.note(Change::Image(state.image.clone()));
        Snapshot::Objects(state.image.clone())
    }

    fn install(&self, snapshot: Snapshot) -> BoxFuture<'_, io::Result<()>> {
        let Snapshot::Objects(image) = snapshot else {
            unreachable!("the request was sound")
        };
        Box::pin(async move {
            let machine: Machine =
                postcard::from_bytes(&image.machine).map_err(io::Error::other)?;
            let (index, batch) = (image.milestone.through.index, machine.last_batch(self.me));
            {
                let mut state = self.state();
                (state.machine, state.applied) = (machine, image.milestone.clone());
                (state.image, state.bytes_since_image) = (image.clone(), 0);
                self.saver.note(Change::Image(image));
            }
            self.save().await?;
            tracing::debug!(index, "installed a snapshot of the objects");
            let ended_waits = Vec::new();
            self.shared.hear(News { batch, ended_waits });
            let ended_waits = {
                let state = self.state();
                self.shared.outbox.lock().ended_waits(&state.machine)
            };
            self.shared.hear(News {
                batch: None,
                ended_waits,
            });
            Ok(())
        })
    }

    fn call(
        &self,
        peer: MemberId,
        request: RaftRequest,
        limit: Duration,
    ) -> BoxFuture<'_, Response> {
        Box::pin(self.links.call(peer, request, limit))
    }
}

/// Whether a peer's request is one that the group can take.
pub fn is_sound(request: &RaftRequest) -> bool {
    request.is_sound_with(|snapshot| match snapshot {
        Snapshot::Objects(Image { milestone, machine }) => {
            let is_readable = postcard::from_bytes::<Machine>(machine).is_ok();
            (is_readable && milestone.is_sound()).then_some(milestone.through)
        }
        Snapshot::Table(_) => None,
    })
}

fn image_of(machine: &Machine, milestone: Milestone) -> Image {
    let machine = Arc::new(ByteBuf::from(encode(machine)));
    Image { milestone, machine }
}

pub fn weight_of(entry: &Entry) -> usize {
    match &entry.payload {
        Payload::Calls(round) => ENTRY_OVERHEAD_BYTES + round.len(),
        _ => ENTRY_OVERHEAD_BYTES,
    }
}
