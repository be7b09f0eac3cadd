//! A replicated store's digests, against the rows that they sum up.

use larder_engine::Map;

use super::Simulation;
use super::violation::{Invariant, Step};

impl Simulation {
    /// Reading the rows may correct a digest, but only by reporting damage.
    pub(super) fn check_digests(&mut self) -> Step {
        if !self.setup.options.replicated {
            return Ok(());
        }
        for map in self.process.maps.clone() {
            for partition in 0..map.partitions() {
                self.check_digests_of(map.only(partition))?;
            }
        }
        self.tally.note("digests checked");
        Ok(())
    }

    fn check_digests_of(&mut self, part: Map) -> Step {
        let store = &mut self.process.store;
        if !store.take_damaged().is_empty() {
            self.tally.note("damage reported");
        }
        let kept = store.range_digests(part);
        let (mut sums, mut stamps) = (Vec::new(), Vec::new());
        for range in 0..part.ranges() {
            let first = stamps.len();
            store.stamps(part, range, &mut stamps);
            sums.push(sum(stamps[first..].iter().map(|stamp| stamp.weight())));
        }
        if kept != sums && !store.has_new_damage() {
            return Invariant::Digests.broken(format!("{part:?} kept {kept:?}, not {sums:?}"));
        }
        if store.range_digests(part) != sums
            || store.digest(part) != sum(sums.into_iter())
            || store.held(part) != stamps.len() as u64
        {
            return Invariant::Digests.broken(format!("{part:?} disagrees with {stamps:?}"));
        }
        Ok(())
    }
}

fn sum(weights: impl Iterator<Item = u64>) -> u64 {
    weights.fold(0, u64::wrapping_add)
}
