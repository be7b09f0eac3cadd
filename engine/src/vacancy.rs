//! Whether a directory holds a store, and making it hold none.

use std::sync::Arc;

use crate::disk::{Disk, Volume};
use crate::error::{Error, Result};
use crate::format::{checkpoint, manifest, segment};

/// Whether a disk has yet to be given a store. Fails if it holds somebody else's files.
pub fn is_vacant(disk: &Arc<dyn Disk>) -> Result<bool> {
    let volume = Volume(disk.clone());
    let names = volume.list()?;
    if names.iter().any(|name| segment::number_of(name).is_some())
        || names.iter().any(|name| name == manifest::FILE_NAME) && manifest::is_ours(&volume)?
    {
        return Ok(false);
    }
    match names.into_iter().find(|name| !is_harmless(name)) {
        Some(file) => Err(Error::Foreign {
            path: volume.path().into(),
            file,
        }),
        None => Ok(true),
    }
}

/// Removes the files of a store that is not open, durably, and no others. If it is cut short,
/// the store is whole, or fails to open as damaged, or is gone.
pub fn erase(disk: &Arc<dyn Disk>) -> Result<()> {
    let volume = Volume(disk.clone());
    let names = volume.list()?;
    // Left to the last, a checkpoint would pass for somebody else's file. And segments never
    // open without their manifest, however few of them remain.
    let stages: [fn(&str) -> bool; 3] = [
        |name| [checkpoint::FILE_NAME, checkpoint::DRAFT_NAME].contains(&name),
        |name| [manifest::FILE_NAME, manifest::DRAFT_NAME].contains(&name),
        |name| segment::number_of(name).is_some(),
    ];
    for is_due in stages {
        let mut due = names.iter().filter(|name| is_due(name));
        due.try_for_each(|name| volume.remove(name))?;
        volume.sync()?;
    }
    Ok(())
}

/// A mount point or a checked-out folder is as good as empty, and a member keeps what it knows
/// of its cluster beside the store.
fn is_harmless(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("cluster.")
        || ["cluster", "lost+found", manifest::DRAFT_NAME].contains(&name)
}
