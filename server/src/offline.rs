//! `larder check` and `larder salvage`, which work on a directory that no member is using.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use larder_engine::disk::{Directory, Disk};
use larder_engine::{Error, Inspection, Start};
use larder_net::cluster::{self, Cluster, ClusterError, FileHealth};
use larder_net::cp;

use crate::text::escape;

/// Says whether the directory is sound.
pub fn check(dir: &Path) -> Result<bool> {
    let disk: Arc<dyn Disk> = Arc::new(Directory::read_only(dir).map_err(explain)?);
    let inspection = larder_engine::check(disk.clone()).map_err(explain)?;
    let mut out = io::stdout().lock();
    report(&mut out, &inspection)?;

    let dir = dir.display();
    let objects_are_sound = check_objects(&mut out, &disk)?;
    let salvage = format!("keep what is readable with `larder salvage {dir} NEW_DIR`");
    let remedy = match (cluster::check(&disk), inspection.is_sound()) {
        (Ok(FileHealth::Absent), true) if !objects_are_sound => Some(
            "Restore a copy, or move the cluster.objects.* files away, and lose every lock and counter"
                .into(),
        ),
        (Ok(FileHealth::Absent), true) => None,
        (Ok(FileHealth::Absent), false) => Some(format!("Restore a copy, or {salvage}")),
        (Ok(_), _) if !objects_are_sound => {
            Some("Start the member on an empty directory, and it joins as a new one".into())
        }
        (Ok(FileHealth::Sound), true) => {
            writeln!(out, "cluster: the file is readable")?;
            None
        }
        (Ok(health), _) => {
            if health == FileHealth::OneCopyDamaged {
                writeln!(out, "damage: one of the two copies in {dir}/cluster")?;
            }
            Some("Start the member, and it mends itself from the other copies".into())
        }
        (Err(error @ (ClusterError::Damaged { .. } | ClusterError::Behind { .. })), _) => {
            writeln!(out, "damage: {error}")?;
            Some(format!("If the cluster is lost too, {salvage}"))
        }
        (Err(error), _) => bail!("{error}"),
    };
    match &remedy {
        None => writeln!(out, "{dir} is sound.")?,
        Some(remedy) => writeln!(out, "{dir} is damaged. {remedy}.")?,
    }
    Ok(remedy.is_none())
}

fn check_objects(out: &mut impl Write, disk: &Arc<dyn Disk>) -> io::Result<bool> {
    let damage = match cp::check(disk) {
        Ok(inspection) if inspection.as_ref().is_none_or(Inspection::is_sound) => return Ok(true),
        Ok(_) => "some of their records cannot be read".into(),
        Err(error) => error.to_string(),
    };
    writeln!(
        out,
        "damage: the locks and counters, in cluster.objects.*: {damage}"
    )?;
    Ok(false)
}

pub fn salvage(dir: &Path, new_dir: &Path) -> Result<bool> {
    let from: Arc<dyn Disk> = Arc::new(Directory::read_only(dir).map_err(explain)?);
    let is_in_cluster = Cluster::is_remembered(&from)?;
    let has_objects = cp::has_files(&from).unwrap_or(true);
    let inspection =
        Directory::open(new_dir).and_then(|into| larder_engine::salvage(from, Arc::new(into)));
    let (inspection, mut out) = (inspection.map_err(explain)?, io::stdout().lock());
    report(&mut out, &inspection)?;
    if has_objects {
        writeln!(out, "Only maps are kept, and no lock, counter or the like.")?;
    }
    if is_in_cluster {
        writeln!(
            out,
            "The new directory is a lone member's, and cannot join the cluster. It has only the \
             partitions that this member held, as they were when it was last in sync."
        )?;
    }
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

pub fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Io { .. } => anyhow!("{error}; check the path, and this user's rights to it"),
        other => anyhow!("{other}"),
    }
}
