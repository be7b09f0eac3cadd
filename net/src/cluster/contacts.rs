//! Whom a member hears, and what they say of themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::message::Report;
use super::{Incarnation, MemberId, Roster, Table};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const SILENCE: Duration = Duration::from_millis(750);
const FIT_AFTER: Duration = Duration::from_secs(1);
const CUT_OFF_AFTER: Duration = Duration::from_millis(2500);
/// A peer that answers no sooner than this has had trouble, or this member has.
const GAP: Duration = Duration::from_millis(300);
const STEADY_AFTER: Duration = Duration::from_millis(500);
/// The member looks at the clock far more often, so a longer step means that it was paused.
const STEP_MAX: Duration = Duration::from_millis(150);

/// A snapshot. Its times leave out the member's own pauses, in which it could hear nobody.
#[derive(Debug, Clone, Default)]
pub struct Contacts {
    me: MemberId,
    members: BTreeMap<MemberId, Contact>,
    now: Duration,
    /// The steady clock at `now`.
    clock: Duration,
    majority_heard_at: Duration,
    /// When it last heard no majority, and so could not judge anybody's silence.
    isolated_at: Duration,
}

#[derive(Debug, Clone, Copy, Default)]
struct Contact {
    /// None if it is only known of.
    report: Option<Report>,
    heard_at: Duration,
    /// Since when it has been heard without a break, in one incarnation.
    heard_since: Duration,
    /// Since when its answers have come without a gap.
    steady_since: Duration,
    /// Since when it has been well, too.
    well_since: Duration,
}

impl Contacts {
    /// True of oneself.
    pub fn hears(&self, member: MemberId) -> bool {
        self.report(member).is_some()
    }

    /// Heard, and able to take part.
    pub fn is_well(&self, member: MemberId) -> bool {
        self.well_for(member).is_some()
    }

    /// Heard without a break for a second, well, and not stopping.
    pub fn is_fit(&self, member: MemberId) -> bool {
        self.report(member)
            .is_some_and(|it| it.well && !it.stopping)
            && self.now - self.members[&member].heard_since >= FIT_AFTER
    }

    /// It is heard, and hands over what it can before it goes.
    pub fn is_stopping(&self, member: MemberId) -> bool {
        self.report(member).is_some_and(|it| it.stopping)
    }

    /// How many members it says that it hears, itself included; 0 if it is not heard.
    pub fn reach(&self, member: MemberId) -> usize {
        self.report(member).map_or(0, |it| it.reach.into())
    }

    /// No majority of the voters has been heard for so long that none is likely soon.
    pub fn is_cut_off(&self) -> bool {
        self.now - self.majority_heard_at >= CUT_OFF_AFTER
    }

    pub(super) fn new(me: MemberId, clock: Duration) -> Self {
        Self {
            me,
            clock,
            ..Self::default()
        }
    }

    /// Moves on to the time on the steady clock.
    pub(super) fn advance(&mut self, clock: Duration) {
        self.now += clock.saturating_sub(self.clock).min(STEP_MAX);
        self.clock = self.clock.max(clock);
    }

    /// Takes in what this member now says of itself. A quorum of any of the `rosters` is a majority.
    pub(super) fn reflect<'a>(&mut self, own: Report, rosters: impl Iterator<Item = &'a Roster>) {
        self.hear(self.me, own);
        // The silence began with the last heartbeat, not when it was noticed.
        let heard_at = rosters.filter_map(|it| self.quorum_heard_at(it)).max();
        match heard_at {
            Some(heard_at) => self.majority_heard_at = heard_at,
            None => self.isolated_at = self.now,
        }
        let heard = self.members.values().filter(|it| self.is_heard(it));
        let own = Report {
            reach: heard.count().try_into().unwrap_or(u8::MAX),
            hears_majority: heard_at.is_some(),
            ..own
        };
        self.hear(self.me, own);
    }

    pub(super) fn hear(&mut self, member: MemberId, report: Report) {
        let now = self.now;
        let last = self.report(member);
        let last = last.filter(|it| it.mark.incarnation == report.mark.incarnation);
        let contact = self.members.entry(member).or_default();
        if last.is_none() {
            contact.heard_since = now;
        }
        if last.is_none() || now - contact.heard_at >= GAP {
            contact.steady_since = now;
        }
        if !last.is_some_and(|it| it.well) {
            contact.well_since = now;
        }
        (contact.report, contact.heard_at) = (Some(report), now);
    }

    /// Drops the forgotten, and counts a newcomer's silence from now.
    pub(super) fn follow(&mut self, table: &Table) {
        self.members.retain(|&id, _| !table.has_forgotten(id));
        for &member in table.members.keys() {
            self.members.entry(member).or_insert(Contact {
                heard_at: self.now,
                ..Contact::default()
            });
        }
    }

    pub(super) fn hears_majority(&self) -> bool {
        self.report(self.me).is_some_and(|it| it.hears_majority)
    }

    /// If a majority is not, another's silence may be this member's own trouble.
    pub(super) fn hears_steadily(&self, member: MemberId) -> bool {
        let is_steady = |it: &Contact| {
            self.is_heard(it)
                && self.now - it.heard_at < GAP
                && self.now - it.steady_since >= STEADY_AFTER
        };
        member == self.me || self.members.get(&member).is_some_and(is_steady)
    }

    /// None if it is not heard.
    pub(super) fn report(&self, member: MemberId) -> Option<Report> {
        self.members
            .get(&member)
            .filter(|it| self.is_heard(it))?
            .report
    }

    /// The incarnation in which it is heard to have entered.
    pub(super) fn incarnation(&self, member: MemberId) -> Option<Incarnation> {
        let report = self.report(member)?;
        report.entered.then_some(report.mark.incarnation)
    }

    /// Heard in the incarnation that the table has.
    pub(super) fn is_seated(&self, table: &Table, member: MemberId) -> bool {
        let seat = table.members.get(&member);
        seat.is_some_and(|seat| self.incarnation(member) == Some(seat.incarnation))
    }

    pub(super) fn is_ready(&self, table: &Table, member: MemberId) -> bool {
        self.is_well(member) && self.is_seated(table, member)
    }

    pub(super) fn well_for(&self, member: MemberId) -> Option<Duration> {
        let report = self.report(member)?;
        (report.well).then(|| self.now - self.members[&member].well_since)
    }

    /// Counts only time in which this member has heard a majority throughout.
    pub(super) fn silent_for(&self, member: MemberId) -> Duration {
        let heard_at = self.members.get(&member).map_or(self.now, |it| it.heard_at);
        self.now - heard_at.max(self.isolated_at)
    }

    /// A peer through which a proposal can reach the leader.
    pub(super) fn relay(&self) -> Option<MemberId> {
        let is_led = |peer| self.report(peer).is_some_and(|it| it.is_led);
        (self.members.keys().copied()).find(|&peer| peer != self.me && is_led(peer))
    }

    fn quorum_heard_at(&self, roster: &Roster) -> Option<Duration> {
        let majority_heard_at = |voters: &BTreeSet<_>| {
            let contacts = voters.iter().filter_map(|it| self.members.get(it));
            let heard = contacts.filter(|it| self.is_heard(it));
            let mut times: Vec<_> = heard.map(|it| it.heard_at).collect();
            times.sort_unstable();
            times.into_iter().nth_back(voters.len() / 2)
        };
        roster.sets().map(majority_heard_at).min().flatten()
    }

    fn is_heard(&self, contact: &Contact) -> bool {
        contact.report.is_some() && self.now - contact.heard_at < SILENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: MemberId = MemberId(1);

    fn well() -> Report {
        Report {
            well: true,
            reach: 3,
            ..Report::default()
        }
    }

    fn pass(contacts: &mut Contacts, heartbeats: u32, report: Option<Report>) {
        for _ in 0..heartbeats {
            contacts.advance(contacts.clock + HEARTBEAT_INTERVAL);
            contacts.reflect(well(), [Table::new(3, 1, 0).roster].iter());
            report.into_iter().for_each(|it| contacts.hear(PEER, it));
        }
    }

    fn acquainted() -> Contacts {
        let mut contacts = Contacts::new(MemberId(0), Duration::from_secs(9));
        pass(&mut contacts, 11, Some(well()));
        contacts
    }

    #[test]
    fn a_peer_falls_silent_and_then_the_member_is_cut_off() {
        let mut contacts = acquainted();
        pass(&mut contacts, 7, None);
        assert_eq!(
            [0, 1, 2, 3].map(|it| contacts.reach(MemberId(it))),
            [2, 3, 0, 0]
        );
        pass(&mut contacts, 1, None);
        assert!(!contacts.hears(PEER) && contacts.hears(MemberId(0)));
        pass(&mut contacts, 16, None);
        assert!(!contacts.is_cut_off());
        pass(&mut contacts, 1, None);
        assert!(contacts.is_cut_off());
    }

    #[test]
    fn a_members_own_pause_silences_nobody() {
        let mut contacts = acquainted();
        contacts.advance(Duration::from_secs(3600));
        pass(&mut contacts, 5, None);
        assert!(contacts.is_fit(PEER) && !contacts.is_cut_off());
    }

    #[test]
    fn a_silence_or_a_restart_makes_a_peer_unfit_for_a_second() {
        let mut restarted = well();
        restarted.mark.incarnation.0 += 1;
        for (silent_heartbeats, report) in [(8, well()), (0, restarted)] {
            let mut contacts = acquainted();
            pass(&mut contacts, silent_heartbeats, None);
            pass(&mut contacts, 10, Some(report));
            assert!(!contacts.is_fit(PEER));
            pass(&mut contacts, 1, Some(report));
            assert!(contacts.is_fit(PEER));
        }
    }
}
