//! The `cluster` file: two copies of the whole state, in space set aside.
//!
//! A save writes and syncs one copy and then the other, so a torn write or a flipped bit always
//! leaves a copy that holds every promise. `docs/peers.md` has the layout.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use larder_engine::disk::{Disk, File, Mapping};
use xxhash_rust::xxh3::xxh3_64;

use super::state::State;
use super::{Charter, ClusterError, Seat};

const FILE_NAME: &str = "cluster";
const DRAFT_NAME: &str = "cluster.draft";
const MAGIC: &[u8; 8] = b"LarderCl";
const VERSION: u32 = 2;
const HEADER_BYTES: usize = 32;
/// The checksum covers what follows it.
const CHECKED_FROM: usize = 16;

type Result<T> = std::result::Result<T, ClusterError>;

pub struct ClusterFile {
    disk: Arc<dyn Disk>,
    file: Arc<dyn File>,
    slot_bytes: usize,
    /// Counts saves, to tell the newer copy.
    generation: u64,
}

/// What [`check`] found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileHealth {
    /// The directory is a lone member's.
    Absent,
    Sound,
    /// The next start mends it from the other.
    OneCopyDamaged,
}

struct Found {
    state: State,
    generation: u64,
    /// The slot to overwrite first, because it is older or unreadable.
    spare_slot: usize,
    spare_is_readable: bool,
}

enum Flaw {
    Damaged,
    Newer(u32),
}

/// Verifies the `cluster` file, and changes nothing.
pub fn check(disk: &Arc<dyn Disk>) -> Result<FileHealth> {
    if !exists(disk)? {
        return Ok(FileHealth::Absent);
    }
    let file = named(disk, "open", disk.open(FILE_NAME))?;
    let found = read(disk, &named(disk, "map", file.map())?)?;
    found.state.check_standing(disk.path())?;
    match found.spare_is_readable {
        true => Ok(FileHealth::Sound),
        false => Ok(FileHealth::OneCopyDamaged),
    }
}

/// The charter on the disk and the member's own seat, if it has founded or joined a cluster.
/// Changes nothing.
pub fn remembered(disk: &Arc<dyn Disk>) -> Result<Option<(Charter, Seat)>> {
    let state = peek(disk)?.unwrap_or_default();
    state.check_standing(disk.path())?;
    let mut seats = state.applied.table.members.values();
    let seat = seats.find(|seat| seat.uid == state.uid);
    Ok(state.charter.zip(seat.cloned()))
}

pub fn peek(disk: &Arc<dyn Disk>) -> Result<Option<State>> {
    if !exists(disk)? {
        return Ok(None);
    }
    let file = named(disk, "open", disk.open(FILE_NAME))?;
    Ok(Some(read(disk, &named(disk, "map", file.map())?)?.state))
}

pub fn exists(disk: &Arc<dyn Disk>) -> Result<bool> {
    let names = named(disk, "look for", disk.list())?;
    Ok(names.iter().any(|name| name == FILE_NAME))
}

impl ClusterFile {
    /// Makes the file appear whole or not at all, in place of any other.
    pub fn create(disk: Arc<dyn Disk>, state: &State) -> Result<Self> {
        match disk.remove(DRAFT_NAME) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => named(&disk, "remove the draft of", other)?,
        }
        let slot_bytes = state.slot_bytes();
        let created = disk.create(DRAFT_NAME, 2 * slot_bytes as u64);
        let draft = Self {
            file: named(&disk, "create", created)?,
            disk,
            slot_bytes,
            generation: 0,
        };
        draft.write(state, [0, 1])?;
        let disk = &draft.disk;
        named(disk, "create", disk.rename(DRAFT_NAME, FILE_NAME))?;
        named(disk, "sync the directory of", disk.sync())?;
        Ok(draft)
    }

    /// Leaves both copies equal and durable, since the member is about to act on them.
    pub fn open(disk: Arc<dyn Disk>) -> Result<(Self, State)> {
        named(&disk, "sync the directory of", disk.sync())?;
        let file = named(&disk, "open", disk.open(FILE_NAME))?;
        // A failed sync may have left pages in the cache that never reached the disk.
        named(&disk, "sync", file.sync())?;
        named(&disk, "drop the cache of", file.forget_cache())?;
        let mapping = named(&disk, "map", file.map())?;
        let found = read(&disk, &mapping)?;
        if !found.spare_is_readable {
            tracing::warn!(path = %path_of(&disk).display(), "mending a copy in the cluster file");
        }
        let slot_bytes = found.state.slot_bytes();
        let is_whole = mapping.len() == 2 * slot_bytes;
        if !(is_whole && found.spare_is_readable) {
            // New blocks if there is room for them, since the old ones may be failing.
            match Self::create(disk.clone(), &found.state) {
                Err(ClusterError::Disk {
                    action: "create",
                    error,
                    ..
                }) if is_whole && error.kind() == ErrorKind::StorageFull => {}
                created => return Ok((created?, found.state)),
            }
        }
        let opened = Self {
            disk,
            file,
            slot_bytes,
            generation: found.generation,
        };
        opened.write(&found.state, [found.spare_slot])?;
        Ok((opened, found.state))
    }

    pub fn save(&mut self, state: &State) -> Result<()> {
        // The room needed changes once, with the charter.
        if state.slot_bytes() != self.slot_bytes {
            *self = Self::create(self.disk.clone(), state)?;
            return Ok(());
        }
        self.generation = self.generation.saturating_add(1);
        self.write(state, [0, 1])
    }

    fn write(&self, state: &State, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        let copy = encode(&crate::encode(state), self.generation);
        if copy.len() > self.slot_bytes {
            return named(&self.disk, "write", Err(ErrorKind::FileTooLarge.into()));
        }
        for slot in slots {
            let offset = (slot * self.slot_bytes) as u64;
            named(&self.disk, "write", self.file.write_at(offset, &copy))?;
            named(&self.disk, "sync", self.file.sync())?;
        }
        Ok(())
    }
}

fn read(disk: &Arc<dyn Disk>, mapping: &Mapping) -> Result<Found> {
    let path = path_of(disk);
    let copies = [0, mapping.len() / 2].map(|offset| decode(mapping, offset));
    let spare_is_readable = copies.iter().all(|copy| copy.is_ok());
    let ((generation, state), spare_slot) = match copies {
        [Err(Flaw::Newer(version)), _] | [_, Err(Flaw::Newer(version))] => {
            return Err(ClusterError::Newer { path, version });
        }
        [Ok(first), Ok(second)] if first.0 < second.0 => (second, 0),
        [Ok(first), _] => (first, 1),
        [Err(Flaw::Damaged), Ok(second)] => (second, 0),
        [Err(Flaw::Damaged), Err(Flaw::Damaged)] => return Err(ClusterError::Damaged { path }),
    };
    Ok(Found {
        state,
        generation,
        spare_slot,
        spare_is_readable,
    })
}

pub(super) fn encode(body: &[u8], generation: u64) -> Vec<u8> {
    let mut copy = MAGIC.to_vec();
    copy.put_u64_le(0);
    copy.put_u32_le(VERSION);
    copy.put_u32_le(body.len() as u32);
    copy.put_u64_le(generation);
    copy.put_slice(body);
    let checksum = xxh3_64(&copy[CHECKED_FROM..]);
    copy[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    copy
}

fn decode(mapping: &Mapping, offset: usize) -> std::result::Result<(u64, State), Flaw> {
    let read = |bytes: usize| mapping.read(offset..offset + bytes).ok_or(Flaw::Damaged);
    let header = read(HEADER_BYTES)?;
    let mut fields = header.strip_prefix(MAGIC).ok_or(Flaw::Damaged)?;
    let (checksum, version) = (fields.get_u64_le(), fields.get_u32_le());
    let (body_bytes, generation) = (fields.get_u32_le(), fields.get_u64_le());
    let copy = read(HEADER_BYTES + body_bytes as usize)?;
    if xxh3_64(&copy[CHECKED_FROM..]) != checksum {
        return Err(Flaw::Damaged);
    }
    if version > VERSION {
        return Err(Flaw::Newer(version));
    }
    let body = &copy[HEADER_BYTES..];
    let state = match version {
        1 => super::objects::read_state_without(body),
        _ => postcard::from_bytes(body).ok(),
    };
    let state = state.filter(State::is_sound).ok_or(Flaw::Damaged)?;
    Ok((generation, state))
}

fn path_of(disk: &Arc<dyn Disk>) -> PathBuf {
    disk.path().join(FILE_NAME)
}

fn named<T>(disk: &Arc<dyn Disk>, action: &'static str, result: io::Result<T>) -> Result<T> {
    result.map_err(|error| ClusterError::Disk {
        action,
        path: path_of(disk),
        error: error.into(),
    })
}

#[cfg(test)]
mod tests {
    use larder_engine::disk::Memory;

    use super::*;
    use crate::cluster::seat::SEAT_BYTES_MAX;
    use crate::cluster::state::{Entry, EntryId, Payload, log_bytes_max};
    use crate::cluster::table::HOLDERS_PER_COPY_MAX;
    use crate::cluster::{BACKUPS_MAX, Epoch, MEMBERS_MAX, MemberId, Table};

    fn founded(members: u16, partitions: u16) -> State {
        State {
            charter: Some(Charter {
                id: u128::MAX,
                name: "larder".into(),
                seed: u64::MAX,
                partitions,
                backups: BACKUPS_MAX,
            }),
            applied: Table::new(members, partitions, BACKUPS_MAX).into(),
            ..State::default()
        }
    }

    fn created(state: &State) -> (Arc<dyn Disk>, ClusterFile) {
        let disk: Arc<dyn Disk> = Arc::new(Memory::default());
        (disk.clone(), ClusterFile::create(disk, state).unwrap())
    }

    #[test]
    fn no_flipped_byte_takes_back_a_save() {
        let mut state = founded(3, 2);
        let (disk, mut file) = created(&state);
        state.mark.promises = 1;
        file.save(&state).unwrap();
        let bytes = file.file.map().unwrap().to_vec();
        let is_near_a_copy = |&(offset, _): &(u64, _)| offset % (file.slot_bytes as u64) < 1024;
        for (offset, byte) in (0..).zip(bytes).filter(is_near_a_copy) {
            file.file.write_at(offset, &[!byte]).unwrap();
            assert_eq!(read(&disk, &file.file.map().unwrap()).unwrap().state, state);
            file.file.write_at(offset, &[byte]).unwrap();
        }
    }

    #[test]
    fn a_save_cut_short_between_the_copies_is_finished_at_the_next_start() {
        for slot in 0..2 {
            let mut state = founded(3, 2);
            let (disk, mut file) = created(&state);
            (state.mark.promises, file.generation) = (1, 1);
            file.write(&state, [slot]).unwrap();
            assert_eq!(ClusterFile::open(disk.clone()).unwrap().1, state);
            file.file
                .write_at((slot * file.slot_bytes) as u64, b"rot")
                .unwrap();
            assert_eq!(ClusterFile::open(disk).unwrap().1, state);
        }
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        let (disk, file) = created(&State::default());
        let mut copy = encode(b"", 1);
        copy[CHECKED_FROM] += 1;
        let checksum = xxh3_64(&copy[CHECKED_FROM..]).to_le_bytes();
        copy[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum);
        file.file.write_at(0, &copy).unwrap();
        assert!(matches!(
            check(&disk),
            Err(ClusterError::Newer { version: 3, .. })
        ));
    }

    #[test]
    fn the_largest_state_fits_and_a_larger_one_is_an_error() {
        let mut state = founded(MEMBERS_MAX as u16, 271);
        let table = Arc::make_mut(&mut state.applied.table);
        for seat in table.members.values_mut() {
            seat.site.host = "h".repeat(SEAT_BYTES_MAX - 30);
        }
        for partition in &mut table.partitions {
            (partition.version, partition.epoch) = (u64::MAX, Epoch(u64::MAX));
            partition.copies.fill(MemberId(u16::MAX));
            partition.primary = Some(partition.copies[0]);
            partition.in_sync = partition.copies.repeat(HOLDERS_PER_COPY_MAX);
            partition.doubtful = partition.in_sync.clone();
        }
        // Three bytes, as entries go.
        let entry = Entry {
            id: EntryId::default(),
            payload: Payload::Blank,
        };
        let entries = log_bytes_max(state.charter.as_ref().unwrap()) / 3;
        state.log.resize(entries, entry.clone());
        let (_, mut file) = created(&state);
        state.log.resize(2 * entries, entry);
        assert!(file.save(&state).is_err());
    }
}
