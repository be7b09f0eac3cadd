//! From files back to maps. Nothing here writes.
//!
//! 1. [`survey`] finds the segments of the log, and where its last whole batch ends.
//! 2. [`checkpoint`] loads the index as it was at some position, if it can.
//! 3. [`replay`] applies the records from there to the end.

mod checkpoint;
mod ranks;
mod replay;
mod survey;
mod tail;

use std::collections::BTreeMap;

use survey::Survey;

pub(crate) use self::ranks::age_of;
use crate::chores::Published;
use crate::disk::Volume;
use crate::error::{Damage, Result};
use crate::format::record::{Kind, Record};
use crate::map::{CATALOGUE, Map, MapState, grown};
use crate::store;

pub enum Mode {
    /// Stop at the first damage.
    Open,
    /// Note all damage, and read around it.
    Inspect { damage: Vec<Damage> },
}

impl Mode {
    fn report(&mut self, found: Damage) -> Result<()> {
        match self {
            Self::Open => return Err(found.into()),
            Self::Inspect { damage } => damage.push(found),
        }
        Ok(())
    }

    /// Damage that costs no data, because another copy or the log has the same facts.
    fn report_harmless(&mut self, found: Damage) {
        match self {
            Self::Open => tracing::warn!("{found}; nothing is lost, but check the disk"),
            Self::Inspect { damage } => damage.push(found),
        }
    }

    pub fn into_damage(self) -> Vec<Damage> {
        match self {
            Self::Open => Vec::new(),
            Self::Inspect { damage } => damage,
        }
    }

    fn is_open(&self) -> bool {
        matches!(self, Self::Open)
    }
}

pub struct Recovered {
    pub survey: Survey,
    /// By map number.
    pub maps: Vec<MapState>,
    pub names: BTreeMap<String, Map>,
    pub revision: u64,
    pub largest_record_bytes: u64,
    pub checkpoint: Option<Published>,
    /// Replay skipped records, so it cannot know which keys they changed.
    pub skipped_records: bool,
}

pub fn recover(volume: &Volume, mode: &mut Mode) -> Result<Recovered> {
    let survey = Survey::take(volume, mode)?;
    let mut recovered = Recovered {
        revision: survey.manifest.revision,
        survey,
        maps: vec![MapState::default()],
        names: BTreeMap::new(),
        largest_record_bytes: 0,
        checkpoint: None,
        skipped_records: false,
    };
    recovered.load_checkpoint(mode)?;
    recovered.replay(mode)?;
    recovered.read_catalogue(mode)?;
    Ok(recovered)
}

impl Recovered {
    fn read_catalogue(&mut self, mode: &mut Mode) -> Result<()> {
        let Survey {
            segments,
            manifest,
            end,
            ..
        } = &self.survey;
        let view = segments.view(*end);
        let rows: Vec<_> = self.maps[usize::from(CATALOGUE)].index.rows().collect();
        for (_, row) in rows {
            let record = Record::read(&view, row.place.position(manifest.start));
            let listing = record
                .filter(|record| record.header.kind == Kind::Put)
                .and_then(|record| {
                    let name = String::from_utf8(record.key().into()).ok()?;
                    Some((name, Map::decode(record.small_value(), manifest.seed)?))
                });
            match listing {
                Some((name, map)) => {
                    grown(&mut self.maps, map.number).partitions = map.partitions;
                    self.names.insert(name, map);
                }
                None => mode.report(store::unreadable(
                    segments,
                    &view,
                    row.place,
                    manifest.start,
                ))?,
            }
        }
        Ok(())
    }
}
