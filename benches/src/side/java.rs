//! The JDK that runs a peer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::output_of;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Jdk {
    pub version: u32,
    pub home: PathBuf,
}

impl Jdk {
    /// `JAVA_HOME` if it is new enough, or else the newest JDK where distributions put them.
    pub fn find(peer: &str, version_min: u32) -> Result<Self> {
        let usable = |home: PathBuf| {
            let version = version_of(&home)?;
            (version >= version_min && home.join("bin/javac").exists())
                .then_some(Self { version, home })
        };
        let newest_installed = || {
            let homes = fs::read_dir("/usr/lib/jvm").ok()?.flatten();
            homes.filter_map(|home| usable(home.path())).max()
        };
        env::var_os("JAVA_HOME")
            .and_then(|home| usable(home.into()))
            .or_else(newest_installed)
            .with_context(|| {
                format!("{peer} needs JDK {version_min} or later: set JAVA_HOME to one")
            })
    }

    pub fn compile(&self, source: &Path, class_path: &str, classes: &Path) -> Result<()> {
        let mut javac = Command::new(self.home.join("bin/javac"));
        output_of(
            javac
                .args(["--class-path", class_path, "-d"])
                .args([classes, source]),
        )?;
        Ok(())
    }
}

fn version_of(home: &Path) -> Option<u32> {
    let release = fs::read_to_string(home.join("release")).ok()?;
    let (_, version) = release.split_once("JAVA_VERSION=\"")?;
    version.split(['.', '-', '"']).next()?.parse().ok()
}
