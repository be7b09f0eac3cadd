//! Examining a store that no process has open, and saving what can be saved. Neither changes it.

use std::sync::Arc;

use crate::database::until_admitted;
use crate::disk::{Disk, Volume};
use crate::error::{Damage, Error, Result};
use crate::expiry::{Lifetime, Timestamp};
use crate::format::record::{Kind, Record, Source};
use crate::log::{Step, Walk};
use crate::map::CATALOGUE;
use crate::options::{Durability, Options};
use crate::recovery::{self, Mode, Recovered};
use crate::store::{self, Start, Store};
use crate::vacancy::is_vacant;
use crate::value::Value;

/// Keeps a salvaged store's revisions above any that a lost record may have had.
const REVISIONS_SKIPPED: u64 = 1 << 40;

/// What a store was found to hold.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Inspection {
    /// How it was last stopped.
    pub stopped: Start,
    /// Each map's name, and how many of its entries are readable.
    pub maps: Vec<(String, u64)>,
    /// All damage, whether or not it cost any data.
    pub damage: Vec<Damage>,
    /// The entries known to be unreadable.
    pub lost: Vec<LostEntry>,
    /// Records are unreadable whose keys are unknown. Those keys may be missing, have an older
    /// value, or be back after a delete.
    pub lost_unknown_writes: bool,
}

/// An entry whose value cannot be read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LostEntry {
    /// The name of its map.
    pub map: String,
    /// Its key, if that is readable.
    pub key: Option<Vec<u8>>,
    /// Where its record was.
    pub damage: Damage,
}

/// Verifies every byte of a store that matters.
pub fn check(disk: Arc<dyn Disk>) -> Result<Inspection> {
    let (recovered, damage) = recover(disk)?;
    visit(&recovered, damage, |_, _, _| Ok(()))
}

/// Copies every readable entry to a new store on the empty disk `into`. Entries get new revisions.
pub fn salvage(from: Arc<dyn Disk>, into: Arc<dyn Disk>) -> Result<Inspection> {
    if !is_vacant(&into)? {
        return Err(Error::NotEmpty(into.path().into()));
    }
    let (recovered, damage) = recover(from)?;
    let options = Options {
        durability: Durability::Relaxed,
        geometry: recovered.survey.manifest.geometry,
        // Keys must stay in their partitions.
        seed: Some(recovered.survey.manifest.seed),
        ..Options::default()
    };
    // At the dawn of time, nothing expires on the way.
    let now = Timestamp::default();
    let mut store = Store::open(into, options, now)?;
    store.revision = recovered.revision + REVISIONS_SKIPPED;
    let view = recovered.survey.segments.view(recovered.survey.end);
    let inspection = visit(&recovered, damage, |name, partitions, record| {
        // A map whose name is lost has one partition.
        let partition = record.header.partition.min(partitions - 1);
        let key = store.map(name, partitions)?.key_in(partition, record.key());
        let start = record.position + record.header.value_offset() as u64;
        let bytes = view.gather(start, record.header.value_bytes as usize);
        let value = Value::from(bytes::Bytes::from(bytes.expect("the record was just read")));
        let lifetime = Lifetime::Exactly(record.expiry());
        until_admitted(&mut store, &|| now, |store, now| {
            store.put(key, &value, lifetime, now)
        })?;
        Ok(())
    })?;
    store.close(now)?;
    Ok(inspection)
}

fn recover(disk: Arc<dyn Disk>) -> Result<(Recovered, Vec<Damage>)> {
    if is_vacant(&disk)? {
        return Err(Error::NoStore(disk.path().into()));
    }
    let mut mode = Mode::Inspect { damage: Vec::new() };
    let recovered = recovery::recover(&Volume(disk), &mut mode)?;
    Ok((recovered, mode.into_damage()))
}

/// Walks the whole log, and hands each readable live record to `keep`, oldest first, with the
/// name and the partition count of its map.
fn visit(
    recovered: &Recovered,
    mut damage: Vec<Damage>,
    mut keep: impl FnMut(&str, u16, &Record) -> Result<()>,
) -> Result<Inspection> {
    let Recovered { survey, maps, .. } = recovered;
    let (segments, base) = (&survey.segments, survey.manifest.start);
    let view = segments.view(survey.end);
    let mut listings: Vec<_> = (0..maps.len())
        .map(|number| (format!("unnamed-{number}"), 1, 0))
        .collect();
    for (name, map) in &recovered.names {
        listings[usize::from(map.number)] = (name.clone(), map.partitions, 0);
    }

    let mut walk = Walk::new(&view, base);
    while let Some(step) = walk.next()? {
        let record = match step {
            Step::Record(record) if walk.is_whole(&record)? => record,
            Step::Record(record) => {
                damage.push(segments.unreadable(record.position..record.end()));
                continue;
            }
            Step::Unreadable(range) => {
                damage.push(segments.unreadable(range));
                continue;
            }
        };
        let key = crate::Key::of(&record, segments.seed);
        if record.header.kind == Kind::Put
            && key.map != CATALOGUE
            && let Some(map) = maps.get(usize::from(key.map))
            && map
                .index
                .pointing_to(key.partition, key.hash, record.position)
                .is_some()
        {
            let (name, partitions, entries) = &mut listings[usize::from(key.map)];
            keep(name, *partitions, &record)?;
            *entries += 1;
        }
    }

    let (mut counts, mut lost) = (Vec::new(), Vec::new());
    for (map, (name, _, entries)) in maps.iter().zip(listings).skip(usize::from(CATALOGUE) + 1) {
        let rows = (entries < map.index.len()).then(|| map.index.rows());
        for (_, row) in rows.into_iter().flatten() {
            let record = Record::read(&view, row.place.position(base));
            let record = record.filter(|record| record.header.kind == Kind::Put);
            if !record.as_ref().is_some_and(|record| record.is_whole(&view)) {
                let damage = store::unreadable(segments, &view, row.place, base);
                lost.push(LostEntry {
                    map: name.clone(),
                    key: record.map(|record| record.key().into()),
                    damage,
                });
            }
        }
        if map.index.len() > 0 || recovered.names.contains_key(&name) {
            counts.push((name, entries));
        }
    }
    counts.sort();
    damage.sort_by(|one, other| (&one.path, one.offset).cmp(&(&other.path, other.offset)));
    damage.dedup_by(|one, other| (&one.path, one.offset) == (&other.path, other.offset));
    Ok(Inspection {
        stopped: survey.started,
        maps: counts,
        damage,
        lost,
        lost_unknown_writes: recovered.skipped_records,
    })
}

impl Inspection {
    /// Whether nothing at all is wrong.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty() && self.lost.is_empty()
    }
}
