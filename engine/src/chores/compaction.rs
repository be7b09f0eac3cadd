//! Compaction: copying the live records at the start of the log to its end.
//!
//! It goes strictly oldest first. So when it reaches a delete, every record that the delete
//! overrode is already behind it, and the delete can be dropped with no bookkeeping.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::format::record::{Kind, Record, Target};
use crate::log::{Log, Segments, Step, Walk};
use crate::map::{CATALOGUE, Key, prefetch_slots};
use crate::replica::Home;
use crate::store::Store;

/// Compaction runs while dead bytes are over this share of the live ones, plus the slack.
const DEAD_PERCENT: u64 = 60;
const SLACK_SEGMENTS: u64 = 2;
/// While it runs, writers may add one byte for this many that it passes. A whole pass over live
/// records then adds a quarter, and the log stays under twice their size.
const PACE: u64 = 4;
/// How far writers may get ahead of that pace.
const GRACE_SEGMENTS: u64 = 2;
const STEP_BYTES_MAX: u64 = 512 << 10;
/// Steps wait for the flushes, so that no batch grows slow. Nor do they get more than a segment
/// ahead, since copies free nothing until they are synced.
const UNWRITTEN_BYTES_MAX: u64 = 1 << 20;
const PREFETCH_RECORDS: usize = 64;

pub(super) struct Compaction {
    /// No live record lies before this.
    cursor: u64,
    /// Earlier cursors, each with the end of the log at the time. The log must be synced that
    /// far before it may start at the cursor: until then a crash could undo the copies, and the
    /// overwrites and deletes that made the other records look dead.
    passed: VecDeque<(u64, u64)>,
    safe_start: u64,
    /// Writers wait when the log reaches this.
    paced_until: u64,
    /// The size of a record that there was no room to move.
    blocked_by_bytes: u64,
}

impl Compaction {
    pub fn new(log: &Log) -> Self {
        Self {
            cursor: log.start(),
            passed: VecDeque::new(),
            safe_start: log.start(),
            paced_until: log.end() + GRACE_SEGMENTS * log.geometry().segment_bytes(),
            blocked_by_bytes: 0,
        }
    }

    /// The latest position at which the log may start.
    pub fn safe_start(&mut self, synced: u64) -> u64 {
        while let Some(&(cursor, needs)) = self.passed.front()
            && (needs <= synced || planted!(RecycleBeforeSync) && cursor <= synced)
        {
            self.safe_start = cursor;
            self.passed.pop_front();
        }
        self.safe_start
    }

    pub fn frees_a_segment_once_synced(&self, log: &Log) -> bool {
        log.geometry().segment_of(self.cursor) > log.geometry().segment_of(self.safe_start)
    }
}

/// The part of a step that reads and verifies old records.
pub(super) struct Reading {
    segments: Arc<Segments>,
    from: u64,
    step_bytes: u64,
    written: u64,
}

/// The records of one step that may be live.
pub(super) struct Candidates {
    records: Vec<Candidate>,
    pub end: u64,
}

impl Candidates {
    pub fn damage(&self) -> impl Iterator<Item = &Range<u64>> {
        self.records.iter().filter_map(|record| match record {
            Candidate::Damaged(range) => Some(range),
            Candidate::Good { .. } => None,
        })
    }
}

enum Candidate {
    Good {
        map: u16,
        partition: u16,
        hash: u32,
        position: u64,
    },
    Damaged(Range<u64>),
}

impl Candidate {
    fn entry(&self) -> Option<(u16, u16, u32)> {
        match *self {
            Self::Good {
                map,
                partition,
                hash,
                ..
            } => Some((map, partition, hash)),
            Self::Damaged(_) => None,
        }
    }
}

impl Reading {
    pub fn run(self) -> Result<Candidates> {
        let view = self.segments.view(self.written);
        let mut walk = Walk::new(&view, self.from);
        let mut records = Vec::new();
        while walk.position() < self.from + self.step_bytes {
            let record = match walk.next()? {
                Some(Step::Record(record)) => record,
                Some(Step::Unreadable(range)) => {
                    records.push(Candidate::Damaged(range));
                    continue;
                }
                None => break,
            };
            let (header, position) = (record.header, record.position);
            let hash = match header.kind {
                Kind::Put => Key::of(&record, self.segments.seed).hash,
                Kind::Lost => Target::decode(record.key()).hash,
                Kind::Delete
                | Kind::Discard
                | Kind::Clear
                | Kind::ClearPartition
                | Kind::Commit => continue,
            };
            records.push(if walk.is_whole(&record)? {
                Candidate::Good {
                    map: header.map,
                    partition: header.partition,
                    hash,
                    position,
                }
            } else {
                Candidate::Damaged(position..record.end())
            });
        }
        Ok(Candidates {
            records,
            end: walk.position(),
        })
    }
}

impl Store {
    pub(super) fn plan_compaction(&mut self) -> Option<Reading> {
        let compaction = &self.chores.compaction;
        let unwritten_bytes_max = UNWRITTEN_BYTES_MAX.min(self.log.geometry().segment_bytes());
        let ready = compaction.cursor < self.log.written()
            && self.log.end() - self.log.written() < unwritten_bytes_max
            && self.log.room() >= compaction.blocked_by_bytes;
        (ready && self.compaction_is_due()).then(|| self.reading_from(compaction.cursor))
    }

    pub(super) fn reading_from(&self, from: u64) -> Reading {
        Reading {
            segments: self.log.segments().clone(),
            from,
            step_bytes: self.step_bytes(),
            written: self.log.written(),
        }
    }

    /// No live record lies before this.
    pub(super) fn compacted_until(&self) -> u64 {
        self.chores.compaction.cursor
    }

    pub(super) fn move_live(&mut self, candidates: Candidates) {
        let (from, end_before) = (self.chores.compaction.cursor, self.log.end());
        self.chores.compaction.blocked_by_bytes = 0;
        let cursor = self
            .move_until_blocked(&candidates.records)
            .unwrap_or(candidates.end);

        let passed_bytes = self.log.segments().bytes_within(from..cursor);
        let (end, grace_end) = (self.log.end(), self.grace_end());
        let compaction = &mut self.chores.compaction;
        compaction.cursor = cursor;
        compaction.passed.push_back((cursor, end));
        let earned = (end - end_before) + passed_bytes / PACE;
        compaction.paced_until = grace_end.min(compaction.paced_until + earned);
    }

    /// Returns the position of the first live record that there was no room for.
    fn move_until_blocked(&mut self, candidates: &[Candidate]) -> Option<u64> {
        let segments = self.log.segments().clone();
        let view = segments.view(self.log.written());
        for (number, candidate) in candidates.iter().enumerate() {
            if number.is_multiple_of(PREFETCH_RECORDS) {
                let group = candidates[number..].iter().take(PREFETCH_RECORDS);
                prefetch_slots(&self.maps, group.filter_map(Candidate::entry));
            }
            let &Candidate::Good {
                map,
                partition,
                hash,
                position,
            } = candidate
            else {
                if let Candidate::Damaged(range) = candidate {
                    self.mark_lost(range);
                }
                continue;
            };
            let state = self.maps.get(usize::from(map));
            let Some(at) = state.and_then(|map| map.index.pointing_to(partition, hash, position))
            else {
                continue;
            };
            // A page that was evicted since the reading may have come back different.
            let Some(record) = Record::read(&view, position) else {
                self.mark_lost(&(position..position + 1));
                continue;
            };
            if self.log.room() < record.header.record_bytes() {
                self.chores.compaction.blocked_by_bytes = record.header.record_bytes();
                return Some(position);
            }
            if record.header.kind == Kind::Lost {
                self.append_lost(map, at, record.lost_range());
            } else {
                let place = self.log.append_copy(&record);
                let old = self.maps[usize::from(map)].index.replace(at, place);
                self.note_move(
                    Home {
                        map,
                        partition,
                        hash,
                    },
                    old,
                    place,
                );
            }
        }
        None
    }

    /// Unreadable records cannot say whose they are, so this searches every index.
    #[cold]
    pub(super) fn mark_lost(&mut self, damaged: &Range<u64>) {
        let mut lost_entries = 0;
        for map in (0..=u16::MAX).take(self.maps.len()) {
            let rows = self.maps[usize::from(map)].index.rows();
            let base = self.log.start();
            let lost: Vec<_> = rows
                .filter(|(_, row)| damaged.contains(&row.place.position(base)))
                .collect();
            lost_entries += lost.len();
            for (partition, row) in lost {
                let position = row.place.position(base);
                let at = self.maps[usize::from(map)]
                    .index
                    .pointing_to(partition, row.hash, position);
                let at = at.expect("the entry was just listed");
                if map != CATALOGUE || !self.list_map_again(at) {
                    self.append_lost(map, at, position..position + row.place.bytes());
                }
            }
        }
        let damage = self.log.segments().unreadable(damaged.clone());
        tracing::error!(lost_entries, "{damage}; check the disk");
    }

    /// Where writers must wait for compaction.
    pub(crate) fn paced_until(&mut self) -> u64 {
        if !self.compaction_is_due() {
            self.chores.compaction.paced_until = self.grace_end();
        }
        self.chores.compaction.paced_until
    }

    /// Whether chores are about to turn dead records into room.
    pub(crate) fn is_reclaiming(&self) -> bool {
        let (compaction, geometry) = (&self.chores.compaction, self.log.geometry());
        !self.chores.retired.is_empty()
            || geometry.segment_of(compaction.cursor) > geometry.segment_of(self.log.start())
            || self.compaction_is_due() && self.log.room() >= compaction.blocked_by_bytes
    }

    /// The dead bytes that moving `live_bytes` makes, if every step is flushed by itself.
    pub(crate) fn padding_of_a_pass(&self, live_bytes: u64) -> u64 {
        live_bytes / self.step_bytes() * (self.log.geometry().block_bytes() + 64)
    }

    fn compaction_is_due(&self) -> bool {
        let live_bytes = self.live_bytes();
        let log_bytes = self
            .log
            .segments()
            .bytes_within(self.chores.compaction.cursor..self.log.end());
        let dead_bytes = log_bytes.saturating_sub(live_bytes);
        let slack_bytes = SLACK_SEGMENTS * self.log.geometry().segment_bytes();
        dead_bytes > live_bytes / 100 * DEAD_PERCENT + slack_bytes
            || self.space.shortage.is_some()
                && self.is_short_of_room()
                && dead_bytes >= self.reserves(0).worth_compacting
    }

    fn grace_end(&self) -> u64 {
        self.log.end() + GRACE_SEGMENTS * self.log.geometry().segment_bytes()
    }

    pub(super) fn step_bytes(&self) -> u64 {
        STEP_BYTES_MAX.min(self.log.geometry().segment_bytes() / 2)
    }
}
