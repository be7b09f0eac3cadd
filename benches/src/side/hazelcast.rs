//! A member of Hazelcast's free edition, from Maven.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::java::Jdk;
use super::{Durability, Launch, Program, output_of, work_directory, workspace};

const VERSION: &str = "5.7.0";
/// The last whose free edition has the CP subsystem.
const VERSION_WITH_CP: &str = "5.4.0";
const JAVA_MIN: u32 = 17;
/// Several times what its entries need, so that the collector has room to spare.
const HEAP: [&str; 2] = ["-Xms2g", "-Xmx2g"];
/// Or a full collection would leave some garbage in place, to be counted as heap.
const COMPACT_FULLY: &str = "-XX:MarkSweepDeadRatio=0";
/// What Hazelcast asks for, to be at its fastest.
const OPENINGS: [&str; 6] = [
    "--add-modules=java.se",
    "--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--add-opens=java.management/sun.management=ALL-UNNAMED",
    "--add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED",
];

pub struct Hazelcast {
    jdk: PathBuf,
    class_path: String,
    title: String,
    has_cp: bool,
}

impl Hazelcast {
    pub fn install(has_cp: bool) -> Result<Self> {
        let version = if has_cp { VERSION_WITH_CP } else { VERSION };
        let jdk = Jdk::find("Hazelcast", JAVA_MIN)?;
        let home = work_directory().join(format!("hazelcast-{version}"));
        let jar = home.join(format!("hazelcast-{version}.jar"));
        if !jar.exists() {
            eprintln!("installing Hazelcast in {}", home.display());
            fs::create_dir_all(&home)?;
            output_of(
                Command::new("mvn")
                    .args(["--batch-mode", "--quiet", "dependency:copy"])
                    .arg(format!("-Dartifact=com.hazelcast:hazelcast:{version}"))
                    .arg("-DoutputDirectory=.")
                    .current_dir(&home),
            )?;
        }
        let class_path = format!("{}/classes:{}", home.display(), jar.display());
        let source = workspace().join("benches/hazelcast/HazelcastMember.java");
        jdk.compile(&source, &class_path, &home.join("classes"))?;
        Ok(Self {
            title: format!("Hazelcast {version} (Java {})", jdk.version),
            jdk: jdk.home,
            class_path,
            has_cp,
        })
    }
}

impl Program for Hazelcast {
    fn title(&self) -> &str {
        &self.title
    }

    fn setting(&self, _: Durability) -> &'static str {
        "in memory"
    }

    fn command(&self, launch: &Launch) -> Command {
        let mut command = Command::new(self.jdk.join("bin/java"));
        command.env("HZ_PHONE_HOME_ENABLED", "false");
        command.args(HEAP).arg(COMPACT_FULLY).args(OPENINGS);
        command.args(["--class-path", &self.class_path, "HazelcastMember"]);
        command.env("HAS_CP", self.has_cp.to_string());
        command.arg(launch.ports.client.to_string());
        command.args(launch.members.iter().map(|ports| ports.client.to_string()));
        command
    }

    fn ready_text(&self) -> &'static str {
        "Hazelcast is ready"
    }

    /// The objects that survive a full collection.
    fn heap_bytes(&self, pid: u32) -> Result<u64> {
        let mut jcmd = Command::new(self.jdk.join("bin/jcmd"));
        let classes = output_of(jcmd.args([&pid.to_string(), "GC.class_histogram"]))?;
        let totals = classes
            .lines()
            .last()
            .and_then(|line| line.strip_prefix("Total"));
        let bytes = totals.and_then(|totals| totals.split_whitespace().last()?.parse().ok());
        bytes.context("jcmd printed no total of the heap")
    }
}
