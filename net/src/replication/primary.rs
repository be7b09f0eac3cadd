//! The primary's side of the streams: sending changes, taking replies, and driving comparisons.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use larder_engine::Span;
use tokio::sync::Notify;

use super::comparison::{Bench, Comparison};
use super::lead::{Backup, State};
use super::message::{Label, Reply, Round, Standing};
use super::stream::{Parcel, Stream};
use super::{Breach, Context, Replication, Role, Slot};
use crate::cluster::{Incarnation, MemberId};

/// How many partitions one member catches up on at a time.
const CATCH_UPS_MAX: usize = 8;
/// How long a partition starts no comparison after a copy has turned it down.
const REST_AFTER_REFUSAL: Duration = Duration::from_millis(20);

impl Replication {
    /// `sender` is woken when there is a [parcel](Replication::next_parcel).
    pub fn open_stream(
        &mut self,
        member: MemberId,
        incarnation: Incarnation,
        sender: Arc<Notify>,
        context: &mut Context,
    ) {
        let seat = self.table.members.get(&member);
        if seat.is_none_or(|seat| incarnation >= seat.incarnation) {
            let stream = Stream::new(incarnation, sender);
            self.streams.set(member, Some(stream));
            self.review(context);
        }
    }

    pub fn close_stream(&mut self, member: MemberId, context: &mut Context) {
        self.forget_stream(member, context.now);
        self.review(context);
    }

    /// Renews the lease, and fails if the stream should be closed.
    pub fn tend_stream(
        &mut self,
        member: MemberId,
        now: Duration,
        repair_bytes_per_second: u64,
    ) -> Result<(), Breach> {
        if !self.contacts.hears(member) {
            return Err(Breach::Silent);
        }
        let stream = self.streams.get_mut(member).ok_or(Breach::Replaced)?;
        stream.tick(now, repair_bytes_per_second)
    }

    pub fn next_parcel(&mut self, member: MemberId, now: Duration) -> Option<(Label, Parcel)> {
        self.streams.get_mut(member)?.take(now)
    }

    /// What must be brought into memory, outside the lock, before each [round](Self::note_warm)
    /// goes on.
    pub fn take_cold_records(&mut self, member: MemberId) -> Vec<(Round, Vec<Span>)> {
        let stream = self.streams.get_mut(member);
        stream.map_or(Vec::new(), |it| std::mem::take(&mut it.cold_records))
    }

    pub fn note_warm(&mut self, round: Round, context: &mut Context) {
        let lead = self.slots[usize::from(round.partition)].lead_mut();
        for copy in lead.into_iter().flat_map(|lead| &mut lead.copies) {
            match &mut copy.state {
                State::Comparing(comparison) if comparison.round == round => comparison.note_warm(),
                _ => {}
            }
        }
        self.review(context);
    }

    pub fn take_replies(
        &mut self,
        member: MemberId,
        replies: Vec<Reply>,
        context: &mut Context,
    ) -> Result<(), Breach> {
        for reply in replies {
            let stream = self.streams.get_mut(member).ok_or(Breach::Replaced)?;
            match reply {
                Reply::Acknowledged { parcels, room } => {
                    self.is_steady &= room.shortage == stream.room.shortage;
                    stream.acknowledge(parcels, room, context.now)?;
                }
                Reply::NotFollowing(_) if planted!(CountRefusedWrites) => {}
                Reply::NotFollowing(partition) => {
                    self.is_steady = false;
                    let slot = self.slots.get_mut(usize::from(partition));
                    if let Some(lead) = slot.and_then(Slot::lead_mut) {
                        tracing::debug!(partition, %member, "a copy stopped following");
                        lead.detach(|copy| copy.member == member, &self.streams, context.now);
                        // It may know of a later epoch, and would only say the same again.
                        lead.rest_until = context.now + REST_AFTER_REFUSAL;
                    }
                }
                answer => {
                    self.is_steady = false;
                    let round = answer.round().expect("the rest belong to comparisons");
                    self.take_answer(member, round, answer, context)?;
                }
            }
        }
        if !self.is_steady {
            self.review(context);
        }
        Ok(())
    }

    pub(super) fn forget_stream(&mut self, member: MemberId, now: Duration) {
        for lead in self.slots.iter_mut().filter_map(Slot::lead_mut) {
            lead.detach(|copy| copy.member == member, &self.streams, now);
        }
        self.streams.set(member, None);
    }

    #[inline]
    pub(super) fn stream_changes(&mut self, context: &mut Context) {
        let end = context.store.end();
        context.store.drain_changes(|part, change| {
            let partition = part.partition().expect("a change is to one partition");
            let slot = &mut self.slots[usize::from(partition)];
            #[cfg(madsim)]
            tracing::trace!(partition, epoch = slot.epoch.0, "wrote");
            let lead = slot.lead_mut().expect("only a led partition changes");
            lead.last_write = end;
            for copy in lead.copies.iter().filter(|copy| copy.is_attached()) {
                let stream = self.streams.get_mut(copy.member);
                let stream = stream.expect("an attached copy has a stream");
                stream.push_change(context.names, part, &change);
            }
        });
        self.streams.iter_mut().for_each(|it| it.finish(end));
    }

    /// Brings every led partition up to date with what has happened.
    pub(super) fn review(&mut self, context: &mut Context) {
        let mut catch_ups = BTreeMap::<MemberId, usize>::new();
        for copy in self.leads().flat_map(|lead| &lead.copies) {
            if !copy.counts() && matches!(copy.state, State::Comparing(_)) {
                *catch_ups.entry(copy.member).or_default() += 1;
            }
        }
        self.is_steady = true;
        for lead in self.slots.iter_mut().filter_map(Slot::lead_mut) {
            if !lead.has_started(context.now) {
                continue;
            }
            // Its full disk would refuse writes that do not need it.
            let is_a_burden = |copy: &Backup| {
                !copy.counts() && self.streams.get(copy.member).is_some_and(Stream::is_full)
            };
            if lead.copies.iter().any(is_a_burden) {
                lead.detach(is_a_burden, &self.streams, context.now);
            }

            let (was_open, had_proposal) = (lead.is_open, lead.proposal.is_some());
            lead.is_among_moves = context.now < self.moving_until;
            lead.review(&self.streams, &self.contacts, context.store, context.now);
            if lead.is_open != was_open {
                context.store.set_leading(lead.number, lead.is_open);
                let (partition, epoch, open) = (lead.number, lead.row.epoch.0, lead.is_open);
                tracing::debug!(partition, epoch, open, "opened or froze a partition");
            }
            self.has_news |= lead.is_open && !was_open || lead.proposal.is_some() && !had_proposal;

            for copy in &mut lead.copies {
                let Some(stream) = self.streams.get_mut(copy.member) else {
                    continue;
                };
                let (counts, is_full) = (copy.counts(), stream.is_full());
                let mut bench = Bench {
                    store: context.store,
                    names: context.names,
                    stream,
                    rounds: &mut self.rounds,
                    repaired_entries: &mut self.repaired_entries,
                    row: &lead.row,
                };
                match &mut copy.state {
                    State::Detached if context.now >= lead.rest_until => {
                        let under_way = catch_ups.entry(copy.member).or_default();
                        let is_welcome = !is_full && !self.contacts.is_stopping(copy.member);
                        if counts || is_welcome && *under_way < CATCH_UPS_MAX {
                            *under_way += usize::from(!counts);
                            let comparison = Comparison::begin(lead.number, &mut bench);
                            copy.state = State::Comparing(comparison.into());
                        }
                    }
                    State::Comparing(comparison) => comparison.advance(counts, &mut bench),
                    State::Detached | State::Following => {}
                }
            }
            self.is_steady &= !lead.awaits_acknowledgements();
        }
    }

    fn take_answer(
        &mut self,
        member: MemberId,
        round: Round,
        answer: Reply,
        context: &mut Context,
    ) -> Result<(), Breach> {
        let partition = round.partition;
        let Some(Slot {
            role: Role::Leading(lead),
            deferred_in,
            ..
        }) = self.slots.get_mut(usize::from(partition))
        else {
            return Ok(());
        };
        let is_answered = |copy: &Backup| {
            copy.member == member
                && matches!(&copy.state, State::Comparing(it) if it.round == round)
        };
        let Some(answered) = lead.copies.iter().position(is_answered) else {
            return Ok(());
        };
        if let Reply::Differs { standing, .. } = answer {
            // Our next write must be later than any that the copy is about to lose.
            context.store.raise_revision(standing.latest);
            if Standing::of(partition, context.store).yields_to(standing)
                && deferred_in.is_none_or(|epoch| epoch == lead.row.epoch)
                && lead.defer_to(member)
            {
                *deferred_in = Some(lead.row.epoch);
                lead.detach(|copy| copy.member == member, &self.streams, context.now);
                lead.rest_until = context.now + REST_AFTER_REFUSAL;
                self.has_news = true;
                return Ok(());
            }
        }

        // A start that our table has yet to show may have taken it out of the set.
        let seated = self.table.members.get(&member).map(|it| it.incarnation);
        let is_trusted = self.streams.get(member).map(|it| it.incarnation) == seated
            && lead.row.in_sync.contains(&member)
            && !lead.row.doubtful.contains(&member);
        let copy = &mut lead.copies[answered];
        let State::Comparing(comparison) = &mut copy.state else {
            unreachable!("the round was found");
        };
        let mut bench = Bench {
            store: context.store,
            names: context.names,
            stream: self.streams.get_mut(member).ok_or(Breach::Replaced)?,
            rounds: &mut self.rounds,
            repaired_entries: &mut self.repaired_entries,
            row: &lead.row,
        };
        match answer {
            Reply::Equal { revision, .. } => {
                context.store.raise_revision(revision);
                copy.state = State::Following;
                if lead
                    .copies
                    .iter()
                    .all(|it| it.is_following() || !it.counts())
                {
                    *deferred_in = None;
                }
            }
            Reply::Differs { maps, .. } => comparison.take_summaries(&maps, &mut bench)?,
            Reply::Listed { stamps, .. } => {
                comparison.take_stamps(stamps, is_trusted, &mut bench)?
            }
            Reply::Supplied { .. } if !is_trusted => copy.state = State::Detached,
            Reply::Supplied { entries, .. } => {
                comparison.take_entries(&entries, context.store, context.date)?;
                lead.detach(|_| true, &self.streams, context.now);
            }
            Reply::Acknowledged { .. } | Reply::NotFollowing(_) => unreachable!("it has a round"),
        }
        Ok(())
    }
}
