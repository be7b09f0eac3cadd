//! The copy's side of the streams: carrying out a primary's orders.

use larder_engine::{Change, Intent, Map, Revision, Value};

use super::message::{Delta, Label, Order, Reply, Round, Standing, Summary, Supplied};
use super::source::Source;
use super::{Breach, Context, Replication, Role};
use crate::cluster::{Epoch, LinkNumber, MemberId};
use crate::names::{MapName, Placement};

const PREFETCH_CHANGES: usize = 64;

/// A parcel, decoded.
pub struct Arrival<'a> {
    pub label: Label,
    pub orders: Vec<Order<'a>>,
    pub attachments: Vec<Value<'a>>,
}

impl Replication {
    /// Fails if the member has since made a later link.
    pub fn open_source(
        &mut self,
        member: MemberId,
        link: LinkNumber,
        context: &mut Context,
    ) -> Result<(), Breach> {
        if self.sources.get(&member).is_some_and(|old| old.link > link) {
            return Err(Breach::Replaced);
        }
        for number in (0..=u16::MAX).take(self.slots.len()) {
            if self.follows(number, member) {
                self.resign(number, context);
            }
        }
        self.sources.insert(member, Source::new(link));
        Ok(())
    }

    /// Applies a parcel as one batch. Nothing is done if the store has no room for it.
    pub fn take_parcel(
        &mut self,
        member: MemberId,
        link: LinkNumber,
        arrival: &Arrival,
        context: &mut Context,
    ) -> Result<(), Breach> {
        self.source(member, link)?;
        let Context {
            store,
            names,
            topics,
            now,
            date,
        } = context;
        let mut obey = |store: &mut _| {
            let (now, date) = (*now, *date);
            let mut context = Context {
                store,
                names,
                topics,
                now,
                date,
            };
            self.obey_all(member, arrival, &mut context)
        };
        match arrival.label.log_bytes {
            0 => obey(store)?,
            // Writes were admitted against the room that we granted, so they may use the reserve.
            bytes => store.atomically(Intent::Delete, bytes, obey)??,
        }
        // Damage means that a change may not have taken, which must be said before it is
        // acknowledged.
        self.follow_store(context);
        let source = self.source(member, link)?;
        source.receive(&arrival.label, context.store, context.now);
        Ok(())
    }

    pub fn next_replies(
        &mut self,
        member: MemberId,
        link: LinkNumber,
        context: &mut Context,
    ) -> Result<Vec<Reply>, Breach> {
        let sharers = self.table.members.len().max(2) as u64 - 1;
        let source = self.source(member, link)?;
        Ok(source.take_replies(context.store, sharers))
    }

    fn source(&mut self, member: MemberId, link: LinkNumber) -> Result<&mut Source, Breach> {
        let source = self.sources.get_mut(&member);
        source.filter(|it| it.link == link).ok_or(Breach::Replaced)
    }

    fn follows(&self, partition: u16, member: MemberId) -> bool {
        let slot = self.slots.get(usize::from(partition));
        slot.is_some_and(|slot| matches!(slot.role, Role::Following(it) if it == member))
    }

    fn obey_all(
        &mut self,
        member: MemberId,
        arrival: &Arrival,
        context: &mut Context,
    ) -> Result<(), Breach> {
        // First, so that no fault is met with half of the changes made.
        let (mut map, mut attachments) = (None, arrival.attachments.iter().cloned());
        let mut steps = Vec::with_capacity(arrival.orders.len());
        for order in &arrival.orders {
            let part = |partition| {
                let map: Option<Map> = map.filter(|map: &Map| partition < map.partitions());
                map.map(|map| map.only(partition)).ok_or(STRAY)
            };
            steps.push(match *order {
                Order::In(name, placement) => {
                    map = Some(open(name, placement, context)?);
                    continue;
                }
                Order::Change(partition, delta) => {
                    let change = Delta::into_change(delta, &mut attachments).ok_or(STRAY)?;
                    Step::Apply(part(partition)?, change)
                }
                Order::List { round, .. } | Order::Supply { round, .. } => {
                    Step::Other(order, Some(part(round.partition)?))
                }
                Order::Compare { .. } | Order::Message { .. } => Step::Other(order, None),
            });
        }
        for steps in steps.chunks(PREFETCH_CHANGES) {
            context
                .store
                .prefetch(steps.iter().filter_map(|step| match step {
                    Step::Apply(part, Change::Put { key, .. }) => {
                        Some(part.key_in(part.partition()?, key))
                    }
                    _ => None,
                }));
            for step in steps {
                self.obey(member, step, context)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, member: MemberId, step: &Step, context: &mut Context) -> Result<(), Breach> {
        let store = &mut *context.store;
        let reply = match *step {
            Step::Apply(part, ref change) => {
                if part.partition().is_some_and(|it| self.follows(it, member)) {
                    store.apply(part, change.clone(), context.date)?;
                }
                return Ok(());
            }
            Step::Other(&Order::List { round, ref ranges }, Some(part)) => {
                let mut stamps = Vec::new();
                for &range in ranges.iter().filter(|&&range| range < part.ranges()) {
                    store.stamps(part, range, &mut stamps);
                }
                Reply::Listed { round, stamps }
            }
            Step::Other(&Order::Supply { round, ref hashes }, Some(part)) => {
                match supply(part, hashes, context) {
                    Some(entries) => Reply::Supplied { round, entries },
                    None => Reply::NotFollowing(round.partition),
                }
            }
            Step::Other(
                &Order::Compare {
                    round,
                    epoch,
                    version,
                    revision,
                    ref digests,
                },
                _,
            ) => match self.follow(round.partition, member, epoch, version, context)? {
                true => compare(round, revision, digests, context)?,
                false => Reply::NotFollowing(round.partition),
            },
            Step::Other(
                &Order::Message {
                    epoch,
                    topic,
                    payload,
                },
                _,
            ) => {
                self.announcements
                    .deliver(epoch, topic, payload, false, context.topics);
                return Ok(());
            }
            Step::Other(..) => unreachable!("the order was sorted before"),
        };
        if let Reply::Equal { round, .. } = reply {
            self.slots[usize::from(round.partition)].deferred_in = None;
        }
        let source = self.sources.get_mut(&member).expect("it sent the parcel");
        source.reply(reply, context.store);
        Ok(())
    }

    /// Says whether the member's epoch is still the latest, and the copy still ours to hold.
    fn follow(
        &mut self,
        partition: u16,
        member: MemberId,
        epoch: Epoch,
        version: u64,
        context: &mut Context,
    ) -> Result<bool, Breach> {
        self.slots.get(usize::from(partition)).ok_or(STRAY)?;
        self.learn_epoch(partition, epoch, context);
        let slot = &mut self.slots[usize::from(partition)];
        let accepts = match slot.role {
            Role::Idle => epoch == slot.epoch,
            Role::Following(primary) => epoch == slot.epoch && primary == member,
            Role::Leading(_) => false,
        };
        let row = &self.table.partitions[usize::from(partition)];
        let accepts = accepts && (version > row.version || row.is_held_by(self.me));
        if accepts {
            slot.role = Role::Following(member);
            slot.held_at_version = slot.held_at_version.max(version);
        } else {
            tracing::debug!(partition, %member, "refused an old epoch");
        }
        Ok(accepts)
    }
}

enum Step<'a> {
    Apply(Map, Change<'a>),
    Other(&'a Order<'a>, Option<Map>),
}

const STRAY: Breach = Breach::Malformed("an order names what is not there");

fn open(name: &str, placement: Placement, context: &mut Context) -> Result<Map, Breach> {
    Breach::open_map(context.names, context.store, name, placement)
}

fn compare(
    round: Round,
    revision: Revision,
    digests: &[(MapName, u64)],
    context: &mut Context,
) -> Result<Reply, Breach> {
    context.store.raise_revision(revision);
    let mut theirs = std::collections::BTreeMap::new();
    for (map, digest) in digests {
        theirs.insert(open(&map.name, map.placement, context)?.number(), *digest);
    }
    let store = &*context.store;
    let differing = context
        .names
        .parts_of(round.partition)
        .filter(|&(_, part)| store.digest(part) != *theirs.get(&part.number()).unwrap_or(&0));
    let maps: Vec<_> = differing
        .map(|(name, part)| Summary {
            map: name.clone(),
            entries: store.held(part),
            range_digests: store.range_digests(part),
        })
        .collect();
    Ok(if maps.is_empty() {
        let revision = store.revision();
        Reply::Equal { round, revision }
    } else {
        let standing = Standing::of(round.partition, store);
        Reply::Differs {
            round,
            standing,
            maps,
        }
    })
}

/// Returns `None` if we cannot read them all either.
fn supply(part: Map, hashes: &[u32], context: &mut Context) -> Option<Vec<Supplied>> {
    let (mut entries, mut damaged) = (Vec::new(), Vec::new());
    for &hash in hashes {
        context.store.entries_with(part, hash, |_, change| {
            let Change::Put {
                key,
                revision,
                expiry,
                value,
            } = change
            else {
                return entries.push(None);
            };
            let bytes = value.clone().into_bytes().ok();
            if let (None, Value::Large(large)) = (&bytes, &value) {
                damaged.push(large.clone());
            }
            entries.push(bytes.map(|bytes| Supplied {
                key: key.into(),
                revision,
                expiry,
                value: bytes.into(),
            }));
        });
    }
    damaged.iter().for_each(|it| context.store.condemn(it));
    entries.into_iter().collect()
}
