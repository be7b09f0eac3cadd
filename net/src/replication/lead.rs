//! One epoch of leading one partition: which copies count, when it may serve, what is safe, and
//! what to ask of the table.

use std::cmp::Reverse;
use std::time::Duration;

use larder_engine::{Position, Store};

use super::comparison::Comparison;
use super::stream::Streams;
use crate::cluster::{Contacts, Edit, MemberId, Partition};

/// How long the partition stays frozen for a member that seems well, and yet has no stream.
const DETACHMENT_MAX: Duration = Duration::from_millis(750);
/// And for one that is being compared.
const COMPARISON_MAX: Duration = Duration::from_secs(3);
/// Members learn of a death at slightly different moments, which must not move partitions about.
const PREFERENCE_MIN: Duration = Duration::from_millis(500);

pub struct Lead {
    pub number: u16,
    me: MemberId,
    pub row: Partition,
    /// Until then an earlier primary may be reading under our lease, so we do nothing.
    starts_at: Duration,
    pub copies: Vec<Backup>,
    /// No comparison starts before this.
    pub rest_until: Duration,
    /// Every copy had crashed while relaxed, so the last writes and their receipts may be gone.
    pub began_in_doubt: bool,
    /// Whether it serves, leases permitting.
    pub is_open: bool,
    /// The end of our log after the partition's last change.
    pub last_write: Position,
    safe: Position,
    /// Made for this version of the row. It may commit at any time until that version passes.
    pub proposal: Option<Edit>,
    /// Who should lead instead, and since when.
    preferred: Option<(MemberId, Duration)>,
    /// Copies are on the move, so a hand-over that only evens out primaries can wait.
    pub is_among_moves: bool,
    is_leaving: bool,
}

/// Another member's copy.
pub struct Backup {
    pub member: MemberId,
    is_in_sync: bool,
    /// It counts though the table does not list it yet, and is proposed once it has the changes
    /// up to here, which were acknowledged without it.
    joining: Option<Position>,
    pub state: State,
    unequal_since: Duration,
}

pub enum State {
    /// It is sent nothing.
    Detached,
    /// It is sent every change, and also what it lacks.
    Comparing(Box<Comparison>),
    /// It was found equal, and has been sent every change since.
    Following,
}

impl Backup {
    /// Whether replies wait for it.
    #[inline]
    pub fn counts(&self) -> bool {
        self.is_in_sync || self.joining.is_some()
    }

    #[inline]
    pub fn is_attached(&self) -> bool {
        !matches!(self.state, State::Detached)
    }

    #[inline]
    pub fn is_following(&self) -> bool {
        matches!(self.state, State::Following)
    }

    fn is_too_different(&self) -> bool {
        matches!(&self.state, State::Comparing(comparison) if comparison.is_too_different())
    }

    fn is_lagging(&self, contacts: &Contacts, now: Duration) -> bool {
        let unequal_for = now.saturating_sub(self.unequal_since);
        match self.state {
            // So that its end freezes nothing.
            _ if contacts.is_stopping(self.member) => true,
            State::Detached => !contacts.is_well(self.member) || unequal_for > DETACHMENT_MAX,
            State::Comparing(_) => unequal_for > COMPARISON_MAX,
            State::Following => false,
        }
    }
}

impl Lead {
    pub fn new(number: u16, me: MemberId, row: &Partition, starts_at: Duration) -> Self {
        let mut lead = Self {
            number,
            me,
            row: row.clone(),
            starts_at,
            copies: Vec::new(),
            rest_until: starts_at,
            began_in_doubt: row.doubtful.contains(&me),
            is_open: false,
            last_write: Position::default(),
            safe: Position::default(),
            proposal: None,
            preferred: None,
            is_among_moves: false,
            is_leaving: false,
        };
        lead.match_row();
        lead
    }

    pub fn has_started(&self, now: Duration) -> bool {
        now >= self.starts_at
    }

    pub fn adopt(&mut self, row: &Partition) {
        if row.version > self.row.version {
            (self.row, self.proposal) = (row.clone(), None);
            self.match_row();
        }
    }

    /// How far the partition's changes are safe on every copy that could be promoted.
    #[inline]
    pub fn safe(&mut self, streams: &Streams) -> Position {
        if self.safe < self.last_write && self.reaches_floor() {
            let counted = self.copies.iter().filter(|copy| copy.counts());
            let reached = counted.map(|copy| match streams.get(copy.member) {
                Some(stream) if copy.is_following() => stream.acknowledged,
                _ => Position::default(),
            });
            self.safe = self.safe.max(reached.fold(self.last_write, Position::min));
        }
        self.safe
    }

    /// Whether no other member can be serving the partition.
    #[inline]
    pub fn holds_leases(&self, streams: &Streams, now: Duration) -> bool {
        let mut counted = self.copies.iter().filter(|copy| copy.counts());
        counted.all(|copy| (streams.get(copy.member)).is_some_and(|it| now < it.lease_until))
            || planted!(ReadWithoutLease)
    }

    pub fn detach(&mut self, chosen: impl Fn(&Backup) -> bool, streams: &Streams, now: Duration) {
        // What they have acknowledged so far still holds.
        self.safe(streams);
        for copy in self.copies.iter_mut().filter(|copy| chosen(copy)) {
            if copy.is_following() {
                copy.unequal_since = now;
            }
            copy.state = State::Detached;
        }
    }

    /// Steps aside for a copy in better standing, if it may lead.
    pub fn defer_to(&mut self, member: MemberId) -> bool {
        let defers = self.row.may_be_led_by(member) && !planted!(LeadFromBehind);
        if defers && self.proposal.is_none() {
            tracing::debug!(partition = self.number, %member, "deferred to a later copy");
            self.proposal = Some(Edit::HandOver(member));
        }
        defers
    }

    /// Decides what to propose, and whether to serve.
    pub fn review(&mut self, streams: &Streams, contacts: &Contacts, store: &Store, now: Duration) {
        if self.proposal.is_none() {
            self.count_newcomers(contacts);
            self.proposal = self
                .wanted_in_sync(streams, contacts, now)
                .filter(|_| !self.awaits_mending(store))
                .or_else(|| self.wanted_hand_over(streams, contacts, now));
        }
        let is_leaving = self.is_leaving || matches!(self.proposal, Some(Edit::HandOver(_)));
        let is_equal = |copy: &Backup| {
            !copy.counts() || copy.is_following() || planted!(ServeBeforeCopiesAreEqual)
        };
        self.is_open = self.copies.iter().all(is_equal)
            && self.reaches_floor()
            && (!is_leaving || planted!(WriteAfterHandOver));
    }

    /// Whether an acknowledgement alone could give [`review`](Lead::review) something to do.
    pub fn awaits_acknowledgements(&self) -> bool {
        let is_busy =
            |copy: &Backup| copy.joining.is_some() || matches!(copy.state, State::Comparing(_));
        self.is_leaving || self.copies.iter().any(is_busy)
    }

    fn match_row(&mut self) {
        self.copies.retain(|copy| self.row.is_held_by(copy.member));
        for member in self.row.holders().filter(|&member| member != self.me) {
            if self.copies.iter().all(|copy| copy.member != member) {
                self.copies.push(Backup {
                    member,
                    is_in_sync: false,
                    joining: None,
                    state: State::Detached,
                    unequal_since: self.starts_at,
                });
            }
        }
        for copy in &mut self.copies {
            copy.is_in_sync = self.row.in_sync.contains(&copy.member);
            copy.joining.take_if(|_| copy.is_in_sync);
        }
    }

    fn reaches_floor(&self) -> bool {
        self.row.in_sync.len() >= self.row.floor
    }

    /// A copy that leaves the set is made equal to ours, damage and all. So the set stands until
    /// a copy that could mend us has been compared.
    fn awaits_mending(&self, store: &Store) -> bool {
        let mut trusted = self.copies.iter().filter(|copy| {
            copy.is_in_sync && !self.row.doubtful.contains(&copy.member) && !copy.is_too_different()
        });
        trusted.clone().next().is_some()
            && !trusted.any(Backup::is_following)
            && store.is_damaged(self.number)
    }

    fn count_newcomers(&mut self, contacts: &Contacts) {
        // A newcomer would pass for sure, and so outrank a doubtful copy that has what we lost.
        let may_be_later =
            |it: &Backup| it.is_in_sync && !it.is_following() && !it.is_too_different();
        let may_be_behind = self.row.doubtful.contains(&self.me)
            && self.copies.iter().any(may_be_later)
            && !planted!(VouchInDoubt);
        for copy in self.copies.iter_mut().filter(|copy| !copy.is_in_sync) {
            copy.joining = match copy.state {
                _ if may_be_behind || contacts.is_stopping(copy.member) => None,
                State::Following => copy.joining.or(Some(self.last_write)),
                State::Detached | State::Comparing(_) => None,
            };
        }
    }

    fn wanted_in_sync(
        &self,
        streams: &Streams,
        contacts: &Contacts,
        now: Duration,
    ) -> Option<Edit> {
        let is_settled = |copy: &Backup| {
            copy.is_following() == copy.is_in_sync
                && self.row.copies.contains(&copy.member)
                && !contacts.is_stopping(copy.member)
        };
        if self.copies.iter().all(is_settled) && self.row.doubtful.is_empty() {
            return None;
        }
        // A doubtful primary must see every copy, since any may have what it lost.
        let is_doubtful = self.row.doubtful.contains(&self.me);
        let mut in_sync = vec![self.me];
        let (mut lagging, mut too_different) = (Vec::new(), Vec::new());
        for copy in &self.copies {
            let has_joined = copy.joining.zip(streams.get(copy.member));
            let has_joined = has_joined.is_some_and(|(from, stream)| stream.acknowledged >= from);
            if !copy.is_in_sync {
                in_sync.extend(has_joined.then_some(copy.member));
            } else if copy.is_too_different() {
                too_different.push(copy.member);
            } else if copy.is_lagging(contacts, now) && !is_doubtful {
                lagging.push(copy.member);
            } else {
                in_sync.push(copy.member);
            }
        }
        // A copy that is moving stays until all who should have one do.
        let is_equal = |member: &MemberId| in_sync.contains(member) && !self.is_unproven(*member);
        if self.row.copies.iter().all(is_equal) && !is_doubtful {
            in_sync.retain(|member| *member == self.me || self.row.copies.contains(member));
        }
        // Below the floor nothing is served either way, and a copy that stays can take over.
        lagging.sort_by_key(|&it| (self.row.doubtful.contains(&it), !contacts.hears(it)));
        // Those that are too different must leave to be mended, but can do so one at a time.
        let is_being_mended = |copy: &Backup| !copy.is_in_sync && copy.is_attached();
        let leaving = usize::from(!self.copies.iter().any(is_being_mended));
        lagging.extend(too_different.into_iter().skip(leaving));
        let is_unproven = |member: &MemberId| self.is_unproven(*member);
        let is_sure =
            |member: &&MemberId| !self.row.doubtful.contains(member) || !is_unproven(member);
        let sure = in_sync.iter().filter(is_sure).count();
        lagging.truncate(self.row.floor.saturating_sub(sure));
        in_sync.append(&mut lagging);

        let is_all_in_doubt = is_doubtful && in_sync.iter().any(is_unproven);
        let mut doubtful = self.row.doubtful.clone();
        doubtful.retain(|member| is_all_in_doubt || is_unproven(member));

        let is_same = in_sync.len() == self.row.in_sync.len()
            && in_sync.iter().all(|it| self.row.in_sync.contains(it))
            && doubtful.len() == self.row.doubtful.len();
        (!is_same).then_some(Edit::SetInSync { in_sync, doubtful })
    }

    fn is_unproven(&self, member: MemberId) -> bool {
        let mut copies = self.copies.iter();
        copies.any(|copy| copy.member == member && !copy.is_following())
    }

    /// Leading belongs to the copy that most members reach, and among those to the first.
    fn wanted_hand_over(
        &mut self,
        streams: &Streams,
        contacts: &Contacts,
        now: Duration,
    ) -> Option<Edit> {
        let is_whole = |copy: &Backup| copy.is_following() || !copy.counts();
        let candidates = self.row.in_sync.iter().copied();
        let is_stopping = contacts.is_stopping(self.me);
        let best = candidates
            .filter(|&member| !contacts.is_stopping(member))
            .filter(|&member| member == self.me || is_stopping || contacts.is_fit(member))
            .min_by_key(|&member| Reverse(contacts.reach(member)))
            .filter(|&member| member != self.me && self.copies.iter().all(is_whole));
        self.preferred = best.map(|best| match self.preferred {
            Some((member, since)) if member == best => (best, since),
            _ => (best, now),
        });
        let is_due = |&(member, since): &(MemberId, Duration)| {
            let can_wait = self.is_among_moves && contacts.reach(member) == contacts.reach(self.me);
            is_stopping || now >= since + PREFERENCE_MIN && !can_wait
        };
        let successor = (self.preferred).filter(|it| is_due(it) && self.reaches_floor());
        self.is_leaving = successor.is_some();
        // No reply may be left waiting on an epoch that has ended.
        let is_drained = self.safe(streams) >= self.last_write;
        successor.and_then(|(member, _)| is_drained.then_some(Edit::HandOver(member)))
    }
}
