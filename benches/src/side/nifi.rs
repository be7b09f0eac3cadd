//! NiFi's own map cache server, from Maven, run without the rest of NiFi.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::{Durability, Program, output_of, work_directory, workspace};
use crate::protocol::Protocol;

const VERSION: &str = "2.3.0";
const JAVA_MIN: u32 = 21;
/// Four times NiFi's default, so that the collector has room to spare.
const HEAP: [&str; 2] = ["-Xms4g", "-Xmx4g"];

pub struct Nifi {
    java: PathBuf,
    class_path: String,
    title: String,
}

impl Nifi {
    pub fn install() -> Result<Self> {
        let (java_version, jdk) = find_jdk()?;
        let sources = workspace().join("benches/nifi");
        let home = work_directory().join(format!("nifi-{VERSION}"));
        if !home.join("META-INF").exists() {
            eprintln!("installing NiFi in {}", home.display());
            download(&sources.join("pom.xml"), &jdk, &home)?;
        }
        let class_path = format!(
            "{home}/classes:{home}/lib/*:{home}/META-INF/bundled-dependencies/*",
            home = home.display()
        );
        output_of(
            Command::new(jdk.join("bin/javac"))
                .args(["--class-path", &class_path, "-d"])
                .args([home.join("classes"), sources.join("NifiServer.java")]),
        )?;
        Ok(Self {
            java: jdk.join("bin/java"),
            class_path,
            title: format!("NiFi {VERSION} (Java {java_version})"),
        })
    }
}

fn download(pom: &Path, jdk: &Path, home: &Path) -> Result<()> {
    fs::create_dir_all(home)?;
    output_of(
        Command::new("mvn")
            .args(["--batch-mode", "--quiet", "dependency:copy-dependencies"])
            .arg(format!("-Dnifi.version={VERSION}"))
            .arg(format!("-DoutputDirectory={}/lib", home.display()))
            .arg("--file")
            .arg(pom),
    )?;
    // The server's jars are published only inside this archive.
    let archive = format!("lib/nifi-distributed-cache-services-nar-{VERSION}.nar");
    output_of(
        Command::new(jdk.join("bin/jar"))
            .args(["--extract", "--file", &archive])
            .current_dir(home),
    )?;
    Ok(())
}

/// `JAVA_HOME` if it is new enough, or else the newest JDK where distributions put them.
fn find_jdk() -> Result<(u32, PathBuf)> {
    let usable = |home: PathBuf| {
        let version = jdk_version(&home)?;
        (version >= JAVA_MIN && home.join("bin/javac").exists()).then_some((version, home))
    };
    let newest_installed = || {
        let homes = fs::read_dir("/usr/lib/jvm").ok()?.flatten();
        homes.filter_map(|home| usable(home.path())).max()
    };
    env::var_os("JAVA_HOME")
        .and_then(|home| usable(home.into()))
        .or_else(newest_installed)
        .with_context(|| format!("NiFi needs JDK {JAVA_MIN} or later: set JAVA_HOME to one"))
}

fn jdk_version(home: &Path) -> Option<u32> {
    let release = fs::read_to_string(home.join("release")).ok()?;
    let (_, version) = release.split_once("JAVA_VERSION=\"")?;
    version.split(['.', '-', '"']).next()?.parse().ok()
}

impl Program for Nifi {
    fn title(&self) -> &str {
        &self.title
    }

    fn setting(&self, durability: Durability) -> &'static str {
        match durability {
            // NiFi has no setting that syncs before it answers.
            Durability::Synced | Durability::Relaxed => "persistent, not synced",
            Durability::InMemory => "no persistence",
        }
    }

    fn command(&self, _: Protocol, durability: Durability, port: u16, data: &Path) -> Command {
        let mut command = Command::new(&self.java);
        command.args(HEAP).args(["--class-path", &self.class_path]);
        command.args(["NifiServer", &port.to_string()]);
        if durability != Durability::InMemory {
            command.arg(data);
        }
        command
    }

    fn ready_text(&self) -> &'static str {
        "NiFi is ready"
    }

    fn listens_everywhere(&self) -> bool {
        true
    }
}
