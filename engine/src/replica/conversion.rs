//! Making a running store replicated, in steps short enough for it to serve between them.
//!
//! Writes keep a map's digests from the moment that it has any. Until a range has been added up,
//! its sum is wrong, but nobody is shown it.

use super::Digests;
use crate::index::HashRange;
use crate::map::{CATALOGUE, grown, ranges_for};
use crate::store::Store;

/// About how many records one step reads. Each may have to come from the disk.
const ROWS_PER_STEP: usize = if cfg!(madsim) { 8 } else { 256 };

/// The next range to add up.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    map: usize,
    partition: u16,
    range: u32,
}

impl Default for Conversion {
    fn default() -> Self {
        Self::at_map(usize::from(CATALOGUE) + 1)
    }
}

impl Conversion {
    fn at_map(map: usize) -> Self {
        Self {
            map,
            partition: 0,
            range: 0,
        }
    }
}

impl Store {
    /// Does a little of the reading that [`become_replica`](Store::become_replica) needs, and says
    /// whether more is left. The store still behaves as one that is not replicated.
    pub fn prepare_to_replicate(&mut self) -> bool {
        let (mut next, mut rows) = (self.replica.conversion, 0);
        let Some(map) = (self.maps.get_mut(next.map)).filter(|_| !self.options.replicated) else {
            return false;
        };
        let (number, partitions) = (next.map as u16, map.partitions);
        let ranges = ranges_for(partitions);
        map.digests.get_or_insert_with(|| Digests::new(ranges));
        while next.partition < partitions && rows < ROWS_PER_STEP {
            match HashRange::nth_of(ranges, next.range) {
                Some(range) if self.maps[next.map].index.len_within(Some(next.partition)) > 0 => {
                    rows += self.read_range(number, next.partition, range).len();
                    next.range += 1;
                }
                Some(_) => {
                    let digests = self.maps[next.map].digests.as_mut();
                    digests.expect("they were made").clear(next.partition);
                    next.range = ranges;
                }
                None => (next.partition, next.range) = (next.partition + 1, 0),
            }
        }
        self.replica.conversion = match next.partition < partitions {
            true => next,
            false => Conversion::at_map(next.map + 1),
        };
        true
    }

    /// Makes a running store [replicated](crate::Options::replicated), if it is not, and leaves no
    /// partition led. It first reads every entry that has not been
    /// [prepared](Store::prepare_to_replicate).
    pub fn become_replica(&mut self) {
        while self.prepare_to_replicate() {}
        if std::mem::replace(&mut self.options.replicated, true) {
            return;
        }
        let mut partitions = 0;
        for map in self.named_maps() {
            map.index.lead_none();
            map.share_limits();
            partitions = partitions.max(map.partitions);
        }
        // No copy has any of the earlier writes yet, and every later one is above this.
        for partition in 0..partitions {
            grown(&mut self.replica.partitions, partition).latest = self.revision;
        }
    }
}
