//! Where the log ends after a crash.
//!
//! Writes that were not synced may be torn, lost, or kept out of order, and nobody was told of
//! them: the log ends with the last whole batch before the first bad record. But if a later
//! commit mark says that the bad record had been synced, it is damage. The log then goes on past
//! it, for replay to report.

use super::Mode;
use crate::error::Result;
use crate::format::record::{self, Kind};
use crate::log::{Segments, Step, Walk};

/// How far past a bad record a start looks for good ones. Searching all the spares would take
/// longer than the rest of recovery.
const SEARCH_BYTES: u64 = 256 << 10;

pub struct Tail {
    pub end: u64,
    pub trimmed_bytes: u64,
    /// How far reading needed to go to judge the first bad record.
    pub reach: u64,
}

pub fn find(segments: &Segments, synced: u64, mode: &Mode) -> Result<Tail> {
    let view = segments.view(segments.geometry.start_of(segments.next_number()));
    let search_bytes = if mode.is_open() {
        SEARCH_BYTES
    } else {
        u64::MAX
    };
    let walk_from = |position| Walk::new(&view, position).seeking_marks_within(search_bytes);

    let mut walk = walk_from(synced);
    let (mut end, mut unbroken_until, mut readable_until) = (synced, synced, synced);
    while let Some(step) = walk.next()? {
        let Step::Record(record) = step else { continue };
        readable_until = record.end();
        let is_commit = record.header.kind == Kind::Commit;
        if record.position == unbroken_until && walk.is_whole(&record)? {
            unbroken_until = record.end();
            if is_commit {
                end = record.end();
            }
        } else if is_commit
            && (unbroken_until + 1..=record.position).contains(&record.synced_before())
        {
            end = record.synced_before();
            unbroken_until = end;
            walk = walk_from(end);
        }
    }
    let reach = record::claimed_end(&view, unbroken_until);
    Ok(Tail {
        end,
        trimmed_bytes: readable_until - end,
        reach,
    })
}
