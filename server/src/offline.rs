//! `larder check` and `larder salvage`, which work on a directory that no member is using.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use larder_engine::disk::Directory;
use larder_engine::{Error, Inspection, Start};

use crate::text::escape;

/// Says whether the directory is sound.
pub fn check(dir: &Path) -> Result<bool> {
    let inspection =
        Directory::read_only(dir).and_then(|disk| larder_engine::check(Arc::new(disk)));
    let (inspection, mut out) = (inspection.map_err(explain)?, io::stdout().lock());
    report(&mut out, &inspection)?;
    let dir = dir.display();
    if inspection.is_sound() {
        writeln!(out, "{dir} is sound.")?;
    } else {
        writeln!(
            out,
            "{dir} is damaged. Restore a copy, or keep what is readable with `larder salvage {dir} NEW_DIR`."
        )?;
    }
    Ok(inspection.is_sound())
}

pub fn salvage(dir: &Path, new_dir: &Path) -> Result<bool> {
    let inspection = Directory::read_only(dir).and_then(|from| {
        larder_engine::salvage(Arc::new(from), Arc::new(Directory::open(new_dir)?))
    });
    let (inspection, mut out) = (inspection.map_err(explain)?, io::stdout().lock());
    report(&mut out, &inspection)?;
    writeln!(
        out,
        "Serve what was kept with `larder serve --data {}`.",
        new_dir.display()
    )?;
    Ok(true)
}

fn report(out: &mut impl Write, inspection: &Inspection) -> io::Result<()> {
    if let Start::Unclean { trimmed_bytes } = inspection.stopped {
        writeln!(
            out,
            "not stopped cleanly: {trimmed_bytes} bytes follow the last whole batch, and are left out"
        )?;
    }
    for (map, entries) in &inspection.maps {
        writeln!(
            out,
            "map {}: readable entries: {entries}",
            escape(map.as_bytes())
        )?;
    }
    for damage in &inspection.damage {
        writeln!(out, "damage: {damage}")?;
    }
    for lost in &inspection.lost {
        let key = lost
            .key
            .as_deref()
            .map_or("whose key is unreadable".into(), escape);
        writeln!(
            out,
            "lost: in map {}, the entry {key} ({})",
            escape(lost.map.as_bytes()),
            lost.damage
        )?;
    }
    if inspection.lost_unknown_writes {
        writeln!(
            out,
            "lost: writes to unknown keys, which may be missing, older, or back after a delete"
        )?;
    }
    Ok(())
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Io { .. } => anyhow!("{error}; check the path, and this user's rights to it"),
        other => anyhow!("{other}"),
    }
}
