//! The one way to make a copy equal to its primary: after a failover, a broken stream, an absence
//! or damage.
//!
//! A round asks whether the copy has the primary's digests. If not, it asks what the copy holds in
//! the hash ranges that differ, sends the difference, and starts over. Only a round that finds
//! nothing ends the comparison. Everything travels in the stream, in order with the writes.

use std::collections::{BTreeSet, VecDeque};

use larder_engine::{Change, Map, Revision, Stamp, Store, Timestamp, Value};

use super::message::{Order, Round, Summary, Supplied};
use super::stream::Stream;
use super::{Breach, WINDOW_BYTES};
use crate::cluster::Partition;
use crate::names::Names;

/// About how many records each side reads in one hold of its lock.
const ENTRIES_PER_STEP: u64 = if cfg!(madsim) { 8 } else { 2048 };
/// An in-sync copy gets its difference as one batch. One that needs more leaves the set first.
const BATCH_ENTRIES_MAX: usize = if cfg!(madsim) { 48 } else { 1 << 18 };
const BATCH_BYTES_MAX: u64 = 16 * WINDOW_BYTES;

pub struct Comparison {
    pub round: Round,
    awaited: Option<Question>,
    /// Steps to come, each some ranges of one map.
    unlisted: VecDeque<(Map, Vec<u32>)>,
    mismatches: VecDeque<Mismatch>,
    /// The records of the next step have been brought into memory.
    is_warm: bool,
    is_too_different: bool,
}

enum Question {
    Digests,
    /// Of our own disk.
    Records,
    Stamps(Map, Vec<u32>),
    Entries(Map, Vec<u32>),
}

/// A hash under which the two sides held different things. Ours are read again as they are sent,
/// so that a write in between is never undone.
struct Mismatch {
    part: Map,
    hash: u32,
    theirs: Vec<Stamp>,
}

/// The primary's side of things.
pub struct Bench<'a> {
    pub store: &'a mut Store,
    pub names: &'a mut Names,
    pub stream: &'a mut Stream,
    pub rounds: &'a mut u64,
    pub repaired_entries: &'a mut u64,
    pub row: &'a Partition,
}

impl Comparison {
    pub fn begin(partition: u16, bench: &mut Bench) -> Self {
        *bench.rounds += 1;
        let round = Round {
            partition,
            number: *bench.rounds,
        };
        let parts = bench.names.parts_of(partition);
        let digests = parts
            .filter(|&(_, part)| bench.store.held(part) > 0)
            .map(|(name, part)| (name.clone(), bench.store.digest(part)));
        bench.stream.push(&Order::Compare {
            round,
            epoch: bench.row.epoch,
            version: bench.row.version,
            revision: bench.store.revision(),
            digests: digests.collect(),
        });
        bench.stream.finish(bench.store.end());
        Self {
            round,
            awaited: Some(Question::Digests),
            unlisted: VecDeque::new(),
            mismatches: VecDeque::new(),
            is_warm: false,
            is_too_different: false,
        }
    }

    pub fn is_too_different(&self) -> bool {
        self.is_too_different
    }

    pub fn take_summaries(&mut self, maps: &[Summary], bench: &mut Bench) -> Result<(), Breach> {
        let Some(Question::Digests) = self.awaited.take() else {
            return Err(UNASKED);
        };
        for theirs in maps {
            let name = &theirs.map;
            let map = Breach::open_map(bench.names, bench.store, &name.name, name.placement)?;
            let ranges = map.ranges();
            if self.round.partition >= map.partitions()
                || theirs.range_digests.len() != ranges as usize
            {
                return Err(UNASKED);
            }
            let part = map.only(self.round.partition);
            let pairs = std::iter::zip(bench.store.range_digests(part), &theirs.range_digests);
            let mut differing: Vec<_> = (0..ranges)
                .zip(pairs)
                .filter_map(|(range, (ours, &theirs))| (ours != theirs).then_some(range))
                .collect();
            differing.sort_unstable_by_key(|&range| scattered(range));
            let entries = theirs.entries.max(bench.store.held(part)).max(1);
            let step = (ENTRIES_PER_STEP * u64::from(ranges)).div_ceil(entries);
            let steps = differing.chunks(step as usize);
            self.unlisted
                .extend(steps.map(|ranges| (part, ranges.to_vec())));
        }
        Ok(())
    }

    pub fn note_warm(&mut self) {
        let awaited = self.awaited.take_if(|it| matches!(it, Question::Records));
        self.is_warm |= awaited.is_some();
    }

    /// What we cannot read is asked of a copy that `is_trusted` to have it as it should be.
    pub fn take_stamps(
        &mut self,
        mut theirs: Vec<Stamp>,
        is_trusted: bool,
        bench: &mut Bench,
    ) -> Result<(), Breach> {
        let Some(Question::Stamps(part, ranges)) = self.awaited.take() else {
            return Err(UNASKED);
        };
        let mut ours = Vec::new();
        for range in ranges {
            bench.store.stamps(part, range, &mut ours);
        }
        ours.sort_unstable();
        theirs.sort_unstable();
        let mut wanted = Vec::new();
        for (hash, [ours, theirs]) in mismatched([&ours, &theirs]) {
            let is_damaged = |stamps: &[Stamp]| stamps.iter().any(|stamp| stamp.is_unreadable());
            if is_trusted && is_damaged(ours) && !is_damaged(theirs) {
                wanted.push(hash);
            } else {
                let theirs = theirs.to_vec();
                self.mismatches.push_back(Mismatch { part, hash, theirs });
            }
        }
        if !wanted.is_empty() {
            bench.stream.enter(bench.names, part);
            bench.stream.push(&Order::Supply {
                round: self.round,
                hashes: wanted.clone(),
            });
            self.awaited = Some(Question::Entries(part, wanted));
        }
        Ok(())
    }

    /// Puts a copy's entries in place of our unreadable ones. The partition is frozen while an
    /// in-sync copy is compared, so they are still current.
    pub fn take_entries(
        &mut self,
        entries: &[Supplied],
        store: &mut Store,
        now: Timestamp,
    ) -> Result<(), Breach> {
        let Some(Question::Entries(part, hashes)) = self.awaited.take() else {
            return Err(UNASKED);
        };
        let (mut unreadable, mut readable) = (Vec::new(), BTreeSet::new());
        for &hash in &hashes {
            store.entries_with(part, hash, |stamp, change| match change {
                Change::Put { key, .. } => _ = readable.insert(key.to_vec()),
                _ => unreadable.push(stamp),
            });
        }
        let removals = unreadable.into_iter().map(removal_of);
        let lacked = entries.iter().filter(|it| !readable.contains(&it.key));
        let puts = lacked.map(|entry| Change::Put {
            key: &entry.key,
            revision: entry.revision,
            expiry: entry.expiry,
            value: Value::from(&entry.value[..]),
        });
        let mut changes = removals.chain(puts);
        store.overdraw(|store| changes.try_for_each(|change| store.apply(part, change, now)))?;
        let (partition, entries) = (self.round.partition, hashes.len());
        tracing::warn!(partition, entries, "replaced damaged entries from a copy");
        Ok(())
    }

    /// Takes the next step that the stream has room for. A copy that counts as in sync may be
    /// promoted at any moment, so it must never hold half of a difference: that goes `at_once`.
    pub fn advance(&mut self, at_once: bool, bench: &mut Bench) {
        if self.awaited.is_some() || at_once && self.is_too_different {
            return;
        }
        let at_once = at_once && !planted!(RepairInPieces);
        if !at_once {
            let mut budget = ENTRIES_PER_STEP;
            while !self.mismatches.is_empty() && bench.stream.has_room_to_repair() && budget > 0 {
                let bytes_before = bench.stream.unacknowledged_bytes;
                self.mend_next(bench);
                bench.stream.repair_allowance -=
                    (bench.stream.unacknowledged_bytes - bytes_before) as i64;
                bench.stream.finish(bench.store.end());
                budget -= 1;
            }
            if !self.mismatches.is_empty() {
                return;
            }
        } else if self.exceeds_a_batch(bench.store) {
            let partition = self.round.partition;
            tracing::debug!(partition, "a copy is too different to mend in one batch");
            self.is_too_different = true;
            return;
        }

        // The partition serves meanwhile, so the lock must not be held while the disk is read.
        if let Some((part, ranges)) = self.unlisted.front().filter(|_| !at_once && !self.is_warm) {
            let mut spans = Vec::new();
            for &range in ranges {
                bench.store.spans_within(*part, range, &mut spans);
            }
            if !spans.is_empty() {
                bench.stream.ask_for_records(self.round, spans);
                self.awaited = Some(Question::Records);
                return;
            }
        }
        if let Some((part, ranges)) = self.unlisted.pop_front() {
            self.is_warm = false;
            bench.stream.enter(bench.names, part);
            bench.stream.push(&Order::List {
                round: self.round,
                ranges: ranges.clone(),
            });
            self.awaited = Some(Question::Stamps(part, ranges));
            return;
        }
        if !self.mismatches.is_empty() {
            let (partition, entries) = (self.round.partition, self.mismatches.len());
            tracing::debug!(partition, entries, "mended a copy in one batch");
        }
        while !self.mismatches.is_empty() {
            self.mend_next(bench);
        }
        *self = Self::begin(self.round.partition, bench);
    }

    fn exceeds_a_batch(&self, store: &Store) -> bool {
        if self.mismatches.len() > BATCH_ENTRIES_MAX {
            return true;
        }
        if !self.unlisted.is_empty() {
            return false;
        }
        let sizes = self.mismatches.iter().map(|mismatch| {
            let mut bytes = 0;
            store.entries_with(mismatch.part, mismatch.hash, |_, change| {
                if let Change::Put { value, .. } = change {
                    bytes += value.len() as u64;
                }
            });
            bytes
        });
        sizes.sum::<u64>() > BATCH_BYTES_MAX
    }

    fn mend_next(&mut self, bench: &mut Bench) {
        let Some(Mismatch {
            part,
            hash,
            mut theirs,
        }) = self.mismatches.pop_front()
        else {
            return;
        };
        let (store, stream) = (&*bench.store, &mut *bench.stream);
        let mut shared = Vec::new();
        if !theirs.is_empty() {
            store.entries_with(part, hash, |stamp, _| {
                shared.extend(take(&mut theirs, stamp))
            });
        }
        for stamp in theirs {
            stream.push_change(bench.names, part, &removal_of(stamp));
        }
        store.entries_with(part, hash, |stamp, change| {
            if take(&mut shared, stamp).is_none() {
                stream.push_change(bench.names, part, &change);
            }
        });
        *bench.repaired_entries += 1;
    }
}

const UNASKED: Breach = Breach::Malformed("it answered another question");

/// It has no revision, so that it cannot make its copy look later than it is.
fn removal_of<'a>(stamp: Stamp) -> Change<'a> {
    let revision = Revision(0);
    Change::Remove { stamp, revision }
}

fn take(stamps: &mut Vec<Stamp>, stamp: Stamp) -> Option<Stamp> {
    let index = stamps.iter().position(|&other| other == stamp)?;
    Some(stamps.swap_remove(index))
}

/// An order in which to send ranges and entries. The copy's index expects hashes to be evenly
/// spread, and is many times slower to fill from one end.
fn scattered(number: u32) -> u32 {
    number.reverse_bits()
}

/// By hash, what each of the sorted `sides` holds where they differ.
fn mismatched(mut sides: [&[Stamp]; 2]) -> Vec<(u32, [&[Stamp]; 2])> {
    let mut found = Vec::new();
    while let Some(hash) = sides
        .iter()
        .flat_map(|it| it.first())
        .map(|it| it.hash)
        .min()
    {
        let held = sides.each_mut().map(|side| {
            let same_hash = side.iter().take_while(|stamp| stamp.hash == hash).count();
            side.split_off(..same_hash).expect("they were counted")
        });
        if held[0] != held[1] {
            found.push((hash, held));
        }
    }
    found.sort_unstable_by_key(|&(hash, _)| scattered(hash));
    found
}
