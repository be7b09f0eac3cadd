//! NiFi's own map cache server, from Maven, run without the rest of NiFi.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::java::Jdk;
use super::{Durability, Launch, Program, output_of, work_directory, workspace};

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
        let jdk = Jdk::find("NiFi", JAVA_MIN)?;
        let sources = workspace().join("benches/nifi");
        let home = work_directory().join(format!("nifi-{VERSION}"));
        if !home.join("META-INF").exists() {
            eprintln!("installing NiFi in {}", home.display());
            download(&sources.join("pom.xml"), &jdk.home, &home)?;
        }
        let class_path = format!(
            "{home}/classes:{home}/lib/*:{home}/META-INF/bundled-dependencies/*",
            home = home.display()
        );
        jdk.compile(
            &sources.join("NifiServer.java"),
            &class_path,
            &home.join("classes"),
        )?;
        Ok(Self {
            java: jdk.home.join("bin/java"),
            class_path,
            title: format!("NiFi {VERSION} (Java {})", jdk.version),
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

    fn command(&self, launch: &Launch) -> Command {
        let (durability, port, data) = (launch.durability, launch.ports.client, &launch.data);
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
