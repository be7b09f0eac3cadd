//! Whom a member hears, and what they say of themselves.

use std::time::Duration;

use super::message::Report;
use super::{Incarnation, MemberId};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const SILENCE: Duration = Duration::from_millis(750);
const FIT_AFTER: Duration = Duration::from_secs(1);
const CUT_OFF_AFTER: Duration = Duration::from_millis(2500);
/// The member looks at the clock far more often, so a longer step means that it was paused.
const STEP_MAX: Duration = Duration::from_millis(150);

/// A snapshot. Its times leave out the member's own pauses, in which it could hear nobody.
#[derive(Debug, Clone, Default)]
pub struct Contacts {
    me: MemberId,
    members: Vec<Option<Contact>>,
    now: Duration,
    /// The steady clock at `now`.
    clock: Duration,
    majority_heard_at: Duration,
}

#[derive(Debug, Clone, Copy)]
struct Contact {
    report: Report,
    heard_at: Duration,
    /// Since when it has been heard without a break, in one incarnation.
    heard_since: Duration,
    /// Since when it has been well, too.
    well_since: Duration,
}

impl Contacts {
    /// True of oneself.
    pub fn hears(&self, member: MemberId) -> bool {
        self.heard(member).is_some()
    }

    /// Heard without a break for a second, and well.
    pub fn is_fit(&self, member: MemberId) -> bool {
        self.heard(member)
            .is_some_and(|it| it.report.well && self.now - it.heard_since >= FIT_AFTER)
    }

    /// How many members it says that it hears, itself included; 0 if it is not heard.
    pub fn reach(&self, member: MemberId) -> usize {
        self.heard(member)
            .map_or(0, |it| it.report.hears.count_ones() as usize)
    }

    /// No majority has been heard for so long that none is likely soon.
    pub fn is_cut_off(&self) -> bool {
        self.now - self.majority_heard_at >= CUT_OFF_AFTER
    }

    pub(super) fn new(me: MemberId, members: usize, clock: Duration) -> Self {
        Self {
            me,
            members: vec![None; members],
            clock,
            ..Self::default()
        }
    }

    /// Moves on to the time on the steady clock, and to what this member now says of itself.
    pub(super) fn advance(&mut self, clock: Duration, own: Report) {
        self.now += clock.saturating_sub(self.clock).min(STEP_MAX);
        self.clock = self.clock.max(clock);
        let heard = self.ids().filter(|&it| it == self.me || self.hears(it));
        let hears = heard.fold(0, |bits, member| bits | 1 << member.0);
        self.hear(self.me, Report { hears, ..own });
        if self.hears_majority() {
            // The silence began with the last heartbeat, not when it was noticed.
            let mut times: Vec<_> = self
                .members
                .iter()
                .flatten()
                .map(|it| it.heard_at)
                .collect();
            times.sort_unstable();
            self.majority_heard_at = times[times.len() - self.majority()];
        }
    }

    pub(super) fn hear(&mut self, member: MemberId, report: Report) {
        let now = self.now;
        let last = self.heard(member);
        let last = last.filter(|it| it.report.mark.incarnation == report.mark.incarnation);
        let contact = Contact {
            report,
            heard_at: now,
            heard_since: last.map_or(now, |it| it.heard_since),
            well_since: (last.filter(|it| it.report.well)).map_or(now, |it| it.well_since),
        };
        if let Some(slot) = self.members.get_mut(member.index()) {
            *slot = Some(contact);
        }
    }

    pub(super) fn majority(&self) -> usize {
        self.members.len() / 2 + 1
    }

    pub(super) fn hears_majority(&self) -> bool {
        self.reach(self.me) >= self.majority()
    }

    pub(super) fn own_report(&self) -> Report {
        self.heard(self.me).map(|it| it.report).unwrap_or_default()
    }

    /// The incarnation in which it is heard to have entered.
    pub(super) fn incarnation(&self, member: MemberId) -> Option<Incarnation> {
        let report = self.heard(member)?.report;
        report.entered.then_some(report.mark.incarnation)
    }

    pub(super) fn well_for(&self, member: MemberId) -> Option<Duration> {
        let contact = self.heard(member)?;
        contact.report.well.then(|| self.now - contact.well_since)
    }

    /// A peer through which a proposal can reach the leader.
    pub(super) fn relay(&self) -> Option<MemberId> {
        let is_led = |peer| self.heard(peer).is_some_and(|it| it.report.is_led);
        self.ids().find(|&peer| peer != self.me && is_led(peer))
    }

    fn ids(&self) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.members.len() as u16).map(MemberId)
    }

    fn heard(&self, member: MemberId) -> Option<&Contact> {
        let contact = self.members.get(member.index())?.as_ref();
        contact.filter(|it| self.now - it.heard_at < SILENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: MemberId = MemberId(1);

    fn well() -> Report {
        Report {
            well: true,
            hears: 0b111,
            ..Report::default()
        }
    }

    fn pass(contacts: &mut Contacts, heartbeats: u32, report: Option<Report>) {
        for _ in 0..heartbeats {
            contacts.advance(contacts.clock + HEARTBEAT_INTERVAL, well());
            report.into_iter().for_each(|it| contacts.hear(PEER, it));
        }
    }

    fn acquainted() -> Contacts {
        let mut contacts = Contacts::new(MemberId(0), 3, Duration::from_secs(9));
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
        contacts.advance(Duration::from_secs(3600), well());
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
