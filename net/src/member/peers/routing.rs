//! Taking ops to their partitions' primaries, and putting the outcomes back in order.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use larder_engine::Cursor;
use tokio::time::Instant;

use crate::member::Member;
use crate::member::waiting::ADMISSION_DEADLINE;
use crate::op::{KeyPage, Op, Outcome, Outcomes, Reach, Refusal, units};

/// The ops of one partition, in their order.
#[derive(Default)]
struct Share<'a> {
    ops: Vec<Op<'a>>,
    /// For each, the outcome that it gives, or adds to.
    places: Vec<usize>,
}

#[derive(Default)]
struct Shares<'a>(BTreeMap<u16, Share<'a>>);

impl Member {
    /// Adds an outcome for each op.
    pub(in crate::member) async fn route(&self, mut ops: &[Op<'_>], outcomes: &mut Outcomes) {
        let overdue_since = outcomes.needs.since.filter(|_| outcomes.needs.is_overdue);
        let began = overdue_since.unwrap_or_else(Instant::now);
        while !ops.is_empty() {
            let run = ops.split_off(..until_message_must_wait(ops));
            let run = run.expect("the run is a part of the ops");
            // A message may tell of the writes before it.
            outcomes.needs.since = Some(began);
            if run.iter().any(is_message) && self.until_safe(&mut outcomes.needs).await.is_err() {
                outcomes.refuse(run.len(), Refusal::Unavailable);
                continue;
            }
            let shares = Shares::of(run, outcomes).0;
            let served = shares
                .iter()
                .map(|(&partition, share)| self.serve_share(partition, &share.ops, began));
            for (share, served) in std::iter::zip(shares.values(), join_all(served).await) {
                let served = outcomes.absorb(served);
                for ((op, &place), outcome) in share.ops.iter().zip(&share.places).zip(served) {
                    self.combine(&mut outcomes.list[place], op, outcome);
                }
            }
        }
        outcomes.needs.since = Some(began);
        outcomes.needs.is_overdue = began.elapsed() > ADMISSION_DEADLINE;
    }

    /// Holds the ops through a failover.
    async fn serve_share(&self, partition: u16, ops: &[Op<'_>], began: Instant) -> Outcomes {
        let (peers, mut outcomes) = (self.peers(), Outcomes::default());
        while outcomes.list.len() < ops.len() {
            let done = outcomes.list.len();
            let bytes_max = self.options().request_bytes_max();
            let oversize = Refusal::check_size("a reply", outcomes.copies().len(), bytes_max).err();
            if let Some(refusal) = oversize.or_else(|| self.reason_to_give_up(began)) {
                outcomes.refuse(ops.len() - done, refusal);
                break;
            }
            let (progress, rerouted) = (self.0.progress.notified(), peers.rerouted.notified());
            let primary = peers.cluster.table().partitions[usize::from(partition)].primary;
            if primary == Some(peers.me) {
                self.execute_here(ops, &mut outcomes, None).await;
                if outcomes.list.len() == done {
                    progress.await;
                }
            } else if let Some(served) = self.forward(partition, &ops[done..], began).await {
                outcomes.append(served);
            } else {
                rerouted.await;
            }
        }
        outcomes
    }

    pub(super) fn reason_to_give_up(&self, began: Instant) -> Option<Refusal> {
        if !self.is_serving() {
            Some(Refusal::Stopping)
        } else if self.peers().is_cut_off() {
            Some(Refusal::CutOff)
        } else {
            (began.elapsed() > ADMISSION_DEADLINE).then_some(Refusal::Unavailable)
        }
    }

    /// Adds one partition's outcome to that of the op as it was asked.
    fn combine(&self, whole: &mut Outcome, op: &Op, part: Outcome) {
        *whole = match (op, &*whole, part) {
            (_, Outcome::Refused(_), _) => return,
            (Op::Count(_), Outcome::Number(sum), Outcome::Number(count)) => {
                Outcome::Number(sum.saturating_add(count))
            }
            // Other partitions may have been cleared.
            (Op::Clear(map), _, Outcome::Refused(_)) if map.partition().is_some() => {
                Outcome::Refused(Refusal::Unknown.into())
            }
            (Op::Scan { map, .. }, _, Outcome::Keys(page @ KeyPage { next: None, .. })) => {
                let following = map.partition().map(|partition| partition + 1);
                let following = following.filter(|&partition| partition < map.partitions());
                let next = following.map(Cursor::start_of);
                Outcome::Keys(KeyPage { next, ..page })
            }
            (Op::Publish { topic, .. }, _, Outcome::Number(_)) => {
                Outcome::Number(self.with_topics(|topics| topics.listeners(topic)) as i64)
            }
            (_, _, part) => part,
        };
    }
}

impl<'a> Shares<'a> {
    /// Adds a placeholder to `outcomes` for each op.
    fn of(ops: &[Op<'a>], outcomes: &mut Outcomes) -> Self {
        let mut shares = Self::default();
        let clears = |op: &Op| matches!(op, Op::Clear(_) | Op::Group { .. });
        for unit in units(ops) {
            let first = outcomes.list.len();
            match (Reach::of(unit), unit) {
                (Reach::One(partition), _) => {
                    for (place, op) in (first..).zip(unit) {
                        shares.add(partition, op.clone(), place);
                    }
                }
                (
                    _,
                    &[
                        Op::Scan {
                            map,
                            cursor,
                            limit,
                            values,
                        },
                    ],
                ) => {
                    let last = u64::from(map.partitions() - 1);
                    let partition = cursor.partition().min(last) as u16;
                    let map = map.only(partition);
                    shares.add(
                        partition,
                        Op::Scan {
                            map,
                            cursor,
                            limit,
                            values,
                        },
                        first,
                    );
                }
                (_, &[Op::Count(map)]) => {
                    for partition in 0..map.partitions() {
                        shares.add(partition, Op::Count(map.only(partition)), first);
                    }
                }
                _ if unit.iter().all(clears) => {
                    for (place, op) in (first..).zip(unit) {
                        let Op::Clear(map) = op else { continue };
                        for partition in 0..map.partitions() {
                            shares.add(partition, Op::Clear(map.only(partition)), place);
                        }
                    }
                }
                _ => outcomes.refuse(unit.len(), Refusal::SeveralPartitions),
            }
            outcomes
                .list
                .resize_with(first + unit.len(), || Outcome::Done);
        }
        shares
    }

    fn add(&mut self, partition: u16, op: Op<'a>, place: usize) {
        let share = self.0.entry(partition).or_default();
        share.ops.push(op);
        share.places.push(place);
    }
}

fn is_message(op: &Op) -> bool {
    matches!(op, Op::Publish { .. })
}

/// How many ops can go together: a message must not overtake the ops of other partitions.
fn until_message_must_wait(ops: &[Op]) -> usize {
    let mut has_others = false;
    let run = units(ops).take_while(|unit| {
        let must_wait = has_others && unit.iter().any(is_message);
        has_others |= Reach::of(unit) != Reach::One(0);
        !must_wait
    });
    run.map(<[Op]>::len).sum()
}
