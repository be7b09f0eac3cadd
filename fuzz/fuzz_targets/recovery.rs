//! Opening, checking and salvaging a directory after any changes to it. Nothing may panic or hang.
//! Unless a change could have forged a checksum, every answer must also be right.

#![no_main]

use std::sync::LazyLock;

use larder_engine::{Database, Geometry, Options, Result, Store, Timestamp, check, salvage};
use larder_sim::SimDisk;
use larder_sim::disk::Harm;
use libfuzzer_sys::arbitrary::{self, Arbitrary};

const PAGE_BYTES: usize = 4096;
const KEYS: u8 = 12;
const WRITES: u8 = 48;

#[derive(Debug, Arbitrary)]
struct Input {
    was_closed: bool,
    changes: Vec<(u8, Change)>,
}

#[derive(Debug, Arbitrary)]
enum Change {
    Flip {
        offset: u16,
        bit: u8,
    },
    Truncate {
        bytes: u16,
    },
    Remove,
    /// Arbitrary bytes, anywhere.
    Overwrite {
        offset: u16,
        bytes: Vec<u8>,
    },
    /// A number in the file's first page, with a checksum to match.
    ForgeField {
        field: u8,
        number: u64,
    },
    /// Bytes in a checkpoint's body, with checksums to match.
    ForgeIndex {
        offset: u8,
        bytes: Vec<u8>,
    },
}

static DIRECTORIES: LazyLock<[SimDisk; 2]> = LazyLock::new(|| [false, true].map(directory));

fn options() -> Options {
    Options {
        geometry: Geometry::new(2048, 64).unwrap(),
        seed: Some(7),
        ..Options::default()
    }
}

fn open(disk: &SimDisk) -> Result<Database> {
    Database::open_on(disk.mount(), options(), Timestamp::default)
}

fn value_of(write: u8) -> Option<Vec<u8>> {
    (!write.is_multiple_of(5)).then(|| vec![write; 2 * usize::from(write)])
}

fn directory(closes_last: bool) -> SimDisk {
    let disk = SimDisk::new(0, 64);
    for (writes, closes) in [(0..WRITES - 4, true), (WRITES - 4..WRITES, closes_last)] {
        let mut database = open(&disk).unwrap();
        let jars = database.map("jars").unwrap();
        for write in writes {
            match value_of(write) {
                Some(value) => database.put(jars, [write % KEYS], value).unwrap(),
                None => _ = database.delete(jars, [write % KEYS]).unwrap(),
            }
        }
        if closes {
            database.close().unwrap();
        }
    }
    disk
}

fn apply(disk: &SimDisk, file: u8, change: &Change) {
    let files = disk.files();
    let (name, len) = match change {
        Change::ForgeIndex { .. } => files.iter().find(|(name, _)| name == "checkpoint"),
        _ => files.get(usize::from(file) % files.len().max(1)),
    }
    .cloned()
    .unwrap_or_default();
    if len == 0 {
        return;
    }
    let within = |offset: &u16| u64::from(*offset) % len;
    let overwrite = |offset, bytes: &[u8]| Harm::Overwrite {
        offset,
        bytes: bytes.into(),
    };
    let harm = match change {
        Change::Flip { offset, bit } => Harm::FlipBit {
            offset: within(offset),
            bit: bit % 8,
        },
        Change::Truncate { bytes } => Harm::Truncate {
            bytes: within(bytes),
        },
        Change::Remove => Harm::Remove,
        Change::Overwrite { offset, bytes } => overwrite(within(offset), bytes),
        _ if len < PAGE_BYTES as u64 => return,
        Change::ForgeField { field, number } => {
            let page = with_field(disk.read(&name), usize::from(field % 8), *number);
            overwrite(0, &page.repeat(if name == "manifest" { 2 } else { 1 }))
        }
        Change::ForgeIndex { offset, bytes } => {
            let mut body = disk.read(&name).split_off(PAGE_BYTES);
            let spoiled = body.iter_mut().skip(usize::from(*offset));
            spoiled.zip(bytes).for_each(|(old, new)| *old = *new);
            let page = with_field(disk.read(&name), 4, crc32fast::hash(&body).into());
            overwrite(0, &[page, body].concat())
        }
    };
    disk.harm(&name, &harm);
}

fn with_field(mut page: Vec<u8>, field: usize, number: u64) -> Vec<u8> {
    page[12 + 8 * field..][..8].copy_from_slice(&number.to_le_bytes());
    page.truncate(PAGE_BYTES - 4);
    page.extend(crc32fast::hash(&page).to_le_bytes());
    page
}

fn use_store(disk: &SimDisk, answers_are_known: bool) -> Result<()> {
    let mut database = open(disk)?;
    let jars = database.map("jars")?;
    for write in WRITES - KEYS..WRITES {
        if let Ok(found) = database.get(jars, [write % KEYS]) {
            assert!(!answers_are_known || found.as_deref() == value_of(write).as_deref());
        }
    }
    _ = database.for_each(jars, |_, _| ());
    // Enough for compaction to pass everything.
    for _ in 0..12 {
        database.put(jars, "filler", [0; 1000])?;
    }
    database.tidy()?;
    database.close()
}

/// A replicated store reads the whole log as it opens, and counts each row that it removes.
fn use_as_copy(disk: &SimDisk) -> Result<()> {
    let options = Options {
        replicated: true,
        ..options()
    };
    let now = Timestamp::default();
    let mut store = Store::open(disk.mount(), options, now)?;
    let jars = store.map("jars", 1)?;
    for key in 0..KEYS {
        _ = store.overdraw(|store| store.entry(jars.key(&[key]), now)?.delete());
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let disk = DIRECTORIES[usize::from(input.was_closed)].fork(0);
    let changes = &input.changes[..input.changes.len().min(6)];
    changes
        .iter()
        .for_each(|(file, change)| apply(&disk, *file, change));
    let is_honest = changes.iter().all(|(_, change)| {
        matches!(
            change,
            Change::Flip { .. } | Change::Truncate { .. } | Change::Remove
        )
    });

    _ = check(disk.mount());
    _ = salvage(disk.mount(), SimDisk::new(0, 64).mount());
    _ = use_as_copy(&disk.fork(0));
    // After a crash, damage to the last writes looks like a tear.
    _ = use_store(&disk, is_honest && input.was_closed);
});
