//! Eviction order after a start: each entry of a map with a limit gets its revision for a rank.
//!
//! Only the records know the revisions. Reading them in the index's order would be a seek each if
//! the log is larger than memory, so the log is taken a window at a time.

use super::Recovered;
use crate::format::record::{Kind, Record, Source};
use crate::index::{Place, UNSET};

/// Each window costs a sweep of the index.
const WINDOWS_MAX: u64 = 12;
const WINDOW_SEGMENTS_MIN: u64 = 32;

impl Recovered {
    pub fn rank_by_age(&mut self) {
        let (base, view) = (
            self.survey.manifest.start,
            self.survey.segments.view(self.survey.end),
        );
        let window_bytes = (WINDOW_SEGMENTS_MIN * view.segments.geometry.segment_bytes())
            .max((view.end - base).div_ceil(WINDOWS_MAX));
        for map in self.maps.iter_mut().filter(|map| map.ranking.is_some()) {
            let is_dense = view.is_worth_reading_ahead(base..view.end, map.index.len());
            let windows = (base..view.end)
                .step_by(window_bytes as usize)
                .map(|start| {
                    let window = start..view.end.min(start + window_bytes);
                    if is_dense {
                        view.read_ahead(window.clone());
                    }
                    move |place: Place| window.contains(&place.position(base))
                });
            map.index.rank_in_turns(
                windows,
                |place, lines| view.prefetch(place, base, lines),
                |place| age_of(&view, place.position(base)),
            );
        }
    }
}

/// The rank of an entry whose hits are not known.
#[inline]
pub fn age_of(log: &impl Source, position: u64) -> u64 {
    match Record::read(log, position) {
        Some(record) if record.header.kind == Kind::Put => record.header.revision,
        // Eviction must not turn a damaged entry into a missing key.
        _ => UNSET,
    }
}
