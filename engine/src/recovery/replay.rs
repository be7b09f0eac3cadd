//! Applying the log to the index.

use super::{Mode, Recovered};
use crate::error::Result;
use crate::expiry::{Deadline, Timestamp};
use crate::format::record::{Kind, Record, Source, Target};
use crate::index::{Column, Index, Place};
use crate::log::{Step, View, Walk};
use crate::map::{Key, Lookup, grown, prefetch_entries};

/// Records are taken in groups, so that their cache misses overlap.
const GROUP_RECORDS: usize = 32;
const SMALL_RECORD_BYTES: u64 = 128;

/// A record, and the hash of the entry that it concerns.
type Hashed<'a> = (Record<'a>, u32);

impl Recovered {
    pub(super) fn replay(&mut self, mode: &mut Mode) -> Result<()> {
        let base = self.survey.manifest.start;
        let view = self.survey.segments.view(self.survey.end);
        let from = self.checkpoint.map_or(base, |last| last.replay_from);
        // Each overwrite reads the record that it replaces. Many of those are cheaper in order.
        if view.is_worth_reading_ahead(base..from, (view.end - from) / SMALL_RECORD_BYTES) {
            view.read_ahead(base..from);
        }
        let mut walk = Walk::new(&view, from);
        let mut group = Vec::with_capacity(GROUP_RECORDS);
        let mut on_damage = |range| {
            self.skipped_records = true;
            mode.report(view.segments.unreadable(range))
        };
        while next_group(&mut walk, &view, &mut group, &mut on_damage)? {
            let entries = group
                .iter()
                .map(|(Record { header, .. }, hash)| (header.map, header.partition, *hash));
            prefetch_entries(&self.maps, entries, &view, base);
            for (record, hash) in &group {
                self.revision = self.revision.max(record.header.revision);
                self.largest_record_bytes =
                    self.largest_record_bytes.max(record.header.record_bytes());
                apply(
                    &mut grown(&mut self.maps, record.header.map).index,
                    record,
                    *hash,
                    &view,
                    base,
                );
            }
        }
        Ok(())
    }
}

/// Refills `group`. Returns false at the end of the log.
fn next_group<'a>(
    walk: &mut Walk<'a>,
    view: &View,
    group: &mut Vec<Hashed<'a>>,
    on_damage: &mut impl FnMut(std::ops::Range<u64>) -> Result<()>,
) -> Result<bool> {
    group.clear();
    while group.len() < GROUP_RECORDS {
        let record = match walk.next()? {
            Some(Step::Record(record)) => record,
            Some(Step::Unreadable(range)) => {
                on_damage(range)?;
                continue;
            }
            None => break,
        };
        let hash = match record.header.kind {
            Kind::Put | Kind::Delete => Key::of(&record, view.seed()).hash,
            Kind::Discard | Kind::Lost => Target::decode(record.key()).hash,
            Kind::Clear | Kind::ClearPartition | Kind::Commit => 0,
        };
        group.push((record, hash));
    }
    Ok(!group.is_empty())
}

fn apply(index: &mut Index, record: &Record, hash: u32, view: &View, base: u64) {
    let (map, partition) = (record.header.map, record.header.partition);
    let place = Place::new(record.position, record.header.record_bytes());
    let old = match record.header.kind {
        Kind::Put | Kind::Delete => {
            match (Key {
                bytes: record.key(),
                map,
                partition,
                hash,
            })
            .look_up(index, view, base)
            {
                Lookup::Found(at, _) => Some(at),
                // A damaged entry may be another key's, so it stays.
                Lookup::Absent | Lookup::Unreadable(_) => None,
            }
        }
        Kind::Discard | Kind::Lost => {
            index.pointing_to(partition, hash, Target::decode(record.key()).position)
        }
        Kind::Clear | Kind::ClearPartition | Kind::Commit => None,
    };
    match (record.header.kind, old) {
        (Kind::Put | Kind::Lost, _) => {
            let at = old.inspect(|&at| _ = index.replace(at, place));
            let at = at.unwrap_or_else(|| index.insert(partition, hash, place));
            let deadline = Deadline::new(record.expiry(), Timestamp::default()).stored();
            index.set(at, Column::Deadline, deadline.0);
        }
        (Kind::Delete | Kind::Discard, Some(at)) => index.remove(at),
        (Kind::Clear, _) => index.clear(),
        (Kind::ClearPartition, _) => index.clear_partition(partition),
        (Kind::Delete | Kind::Discard, None) | (Kind::Commit, _) => {}
    }
}
