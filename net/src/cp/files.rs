//! The group's vote, log and snapshot on disk.
//!
//! They are entries of a small store of their own, which shares the member's directory under the
//! prefix `cluster.objects.`. So torn writes, damage and a full disk are dealt with as for maps,
//! and no map's load, durability or erasure touches them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use larder_engine::disk::{Disk, File, Medium};
use larder_engine::{
    Batch, Damage, Database, Error, Geometry, Inspection, Map, Options, Timestamp,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::machine::Machine;
use crate::cluster::{Entry, EntryId, Image, Vote, are_sound};
use crate::encode;

const PREFIX: &str = "cluster.objects.";
/// A store keeps about eight spare.
const SEGMENT_BYTES_MAX: u64 = 1 << 20;
const STANDING_KEY: &str = "standing";
const IMAGE_KEY: &str = "image";

pub struct Files {
    database: Database,
    state: Map,
    /// By index.
    log: Map,
    indexes: BTreeSet<u64>,
    standing: Standing,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Standing {
    /// Counts the saves.
    pub promises: u64,
    pub era: u64,
    pub vote: Option<Vote>,
}

/// What a start finds.
#[derive(Default)]
pub struct Recalled {
    pub standing: Standing,
    /// None until the member has taken part.
    pub image: Option<(Image, Machine)>,
    /// The entries that follow it.
    pub log: BTreeMap<u64, Entry>,
}

pub enum Change {
    Vote(Vote),
    Append(Vec<Entry>),
    TruncateAfter(u64),
    /// It takes the place of the entries that it covers.
    Image(Image),
    Era(u64),
}

/// The files with the prefix, as though they had a directory to themselves.
struct Corner {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

/// Whether the member has ever run the group.
pub fn has_files(disk: &Arc<dyn Disk>) -> Result<bool, Error> {
    Ok(!larder_engine::is_vacant(&Corner::of(disk))?)
}

/// Verifies the files, if there are any, and changes nothing.
pub fn check(disk: &Arc<dyn Disk>) -> Result<Option<Inspection>, Error> {
    let check = || larder_engine::check(Corner::of(disk));
    has_files(disk)?.then(check).transpose()
}

/// The era and the last entry, if the member has taken part.
pub fn log_end(disk: &Arc<dyn Disk>) -> Result<Option<(u64, EntryId)>, Error> {
    if !has_files(disk)? {
        return Ok(None);
    }
    let (files, recalled) = Files::open(disk, Geometry::default())?;
    files.close()?;
    let last = recalled.log.values().next_back().map(|it| it.id);
    let through = recalled.image.map(|(image, _)| image.milestone.through);
    Ok(last.or(through).map(|id| (recalled.standing.era, id)))
}

impl Files {
    /// Makes them if need be. `like` is the geometry of the member's own store.
    pub fn open(disk: &Arc<dyn Disk>, like: Geometry) -> Result<(Self, Recalled), Error> {
        let segment_bytes = like.segment_bytes().min(SEGMENT_BYTES_MAX);
        let options = Options {
            geometry: Geometry::new(segment_bytes, like.block_bytes()).unwrap_or(like),
            ..Options::default()
        };
        let corner = Corner::of(disk);
        let mut database = Database::open_on(corner.clone(), options, Timestamp::now)?;
        let (state, log) = (database.map("state")?, database.map("log")?);
        let mut entries = Vec::new();
        database.for_each(log, |_, entry| entries.push(entry.to_vec()))?;
        let mut read = |key| Ok::<_, Error>(database.get(state, key)?.map(|it| it.to_vec()));
        let (standing, image) = (read(STANDING_KEY)?, read(IMAGE_KEY)?);
        let recalled = Recalled::decode(standing.as_deref(), image.as_deref(), &entries);
        let recalled = recalled.ok_or_else(|| {
            Error::Damaged(Box::new(Damage {
                path: corner.path().into(),
                offset: 0,
                problem: "its records make no Raft log".into(),
            }))
        })?;
        let files = Self {
            database,
            state,
            log,
            indexes: recalled.log.keys().copied().collect(),
            standing: recalled.standing,
        };
        Ok((files, recalled))
    }

    /// Makes `changes` into one save, which [`commit`](Self::commit) may have to try several times.
    pub fn prepare(&mut self, changes: Vec<Change>) -> Batch {
        let mut batch = Batch::new();
        for change in changes {
            let mut dropped = BTreeSet::new();
            match change {
                Change::Vote(vote) => self.standing.vote = Some(vote),
                Change::Era(era) => self.standing.era = era,
                Change::Append(entries) => {
                    for entry in entries {
                        self.indexes.insert(entry.id.index);
                        batch.put(self.log, entry.id.index.to_be_bytes(), encode(&entry));
                    }
                }
                Change::TruncateAfter(index) => dropped = self.indexes.split_off(&(index + 1)),
                Change::Image(image) => {
                    let kept = self.indexes.split_off(&(image.milestone.through.index + 1));
                    dropped = std::mem::replace(&mut self.indexes, kept);
                    batch.put(self.state, IMAGE_KEY, encode(&image));
                }
            }
            for index in dropped {
                batch.delete(self.log, index.to_be_bytes());
            }
        }
        self.standing.promises += 1;
        batch.put(self.state, STANDING_KEY, encode(&self.standing));
        batch
    }

    /// Syncs it, and says how many saves there have been.
    pub fn commit(&mut self, batch: &Batch) -> Result<u64, Error> {
        self.database.commit(batch)?;
        Ok(self.standing.promises)
    }

    /// After it, damage to the last save cannot pass for a torn write.
    pub fn tidy(&mut self) -> Result<(), Error> {
        self.database.tidy()
    }

    pub fn close(self) -> Result<(), Error> {
        self.database.close()
    }
}

impl Recalled {
    /// None unless they are records that a member could have saved.
    pub fn decode(standing: Option<&[u8]>, image: Option<&[u8]>, log: &[Vec<u8>]) -> Option<Self> {
        fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
            postcard::from_bytes(bytes).ok()
        }
        let Some(image) = image else {
            return (standing.is_none() && log.is_empty()).then(Self::default);
        };
        let image: Image = decode(image)?;
        let (through, machine) = (image.milestone.through, decode(&image.machine)?);
        let entries = log.iter().map(|it| decode::<Entry>(it));
        let log = entries.map(|entry| entry.map(|it| (it.id.index, it)));
        let mut log: BTreeMap<_, _> = log.collect::<Option<_>>()?;
        log.retain(|&index, _| index > through.index);
        (image.milestone.is_sound() && are_sound(Some(through), log.values())).then_some(Self {
            standing: decode(standing?)?,
            image: Some((image, machine)),
            log,
        })
    }
}

impl Corner {
    fn of(disk: &Arc<dyn Disk>) -> Arc<dyn Disk> {
        Arc::new(Self {
            path: disk.path().join(format!("{PREFIX}*")),
            disk: disk.clone(),
        })
    }
}

impl Disk for Corner {
    fn path(&self) -> &Path {
        &self.path
    }

    fn medium(&self) -> Medium {
        self.disk.medium()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let names = self.disk.list()?;
        let ours = names.iter().filter_map(|name| name.strip_prefix(PREFIX));
        Ok(ours.map(String::from).collect())
    }

    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>> {
        self.disk.create(&prefixed(name), bytes)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.disk.open(&prefixed(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.disk.rename(&prefixed(from), &prefixed(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.disk.remove(&prefixed(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.sync()
    }
}

fn prefixed(name: &str) -> String {
    format!("{PREFIX}{name}")
}
