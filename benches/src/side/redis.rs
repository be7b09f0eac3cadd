//! Redis and Valkey, which take the same settings, from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Durability, Launch, Program, output_of, work_directory};

/// Everything that costs time and can go without weakening a promise. Log rewriting keeps its
/// defaults, since Larder compacts too, and syncs go on during a rewrite.
const SETTINGS: [[&str; 2]; 6] = [
    ["--bind", "127.0.0.1"],
    ["--save", ""],
    ["--rdbcompression", "no"],
    ["--latency-tracking", "no"],
    ["--slowlog-log-slower-than", "-1"],
    // More threads would only take turns on the one core.
    ["--io-threads", "1"],
];

pub struct Redis {
    binary: PathBuf,
    title: String,
}

impl Redis {
    pub fn install(name: &str) -> Result<Self> {
        let package = format!("{}-server", name.to_lowercase());
        let prefix = work_directory().join(&package);
        let binary = prefix.join("bin").join(&package);
        if !binary.exists() {
            eprintln!("installing {name} in {}", prefix.display());
            output_of(
                Command::new("micromamba")
                    .args(["create", "--yes", "--quiet", &package])
                    .args(["--override-channels", "--channel", "conda-forge"])
                    .arg("--prefix")
                    .arg(&prefix),
            )?;
        }
        let about = output_of(Command::new(&binary).arg("--version"))?;
        let version = (about.split(' ').find_map(|word| word.strip_prefix("v=")))
            .with_context(|| format!("no version in {about:?}"))?;
        let title = format!("{name} {version}");
        Ok(Self { binary, title })
    }
}

impl Program for Redis {
    fn title(&self) -> &str {
        &self.title
    }

    fn setting(&self, durability: Durability) -> &'static str {
        match durability {
            Durability::Synced => "appendfsync always",
            Durability::Relaxed => "appendfsync everysec",
            Durability::InMemory => "no persistence",
        }
    }

    fn command(&self, launch: &Launch) -> Command {
        let (durability, port, data) = (launch.durability, launch.ports.client, &launch.data);
        let mut command = Command::new(&self.binary);
        command.args(SETTINGS.as_flattened());
        command.args(["--port", &port.to_string()]);
        command.arg("--dir").arg(data);
        command.args(match durability {
            Durability::Synced => ["--appendonly", "yes", "--appendfsync", "always"],
            Durability::Relaxed => ["--appendonly", "yes", "--appendfsync", "everysec"],
            Durability::InMemory => ["--appendonly", "no", "--appendfsync", "no"],
        });
        command
    }

    fn ready_text(&self) -> &'static str {
        "Ready to accept connections"
    }
}
