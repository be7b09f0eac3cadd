//! Larder itself: the binary in `LARDER_BIN`, or a release build of this workspace.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{Durability, Launch, Program, output_of, workspace};
use crate::protocol::Protocol;

pub struct Larder {
    binary: PathBuf,
}

impl Larder {
    pub fn install() -> Result<Self> {
        Ok(Self { binary: binary()? })
    }
}

pub fn binary() -> Result<PathBuf> {
    if let Some(binary) = env::var_os("LARDER_BIN") {
        return Ok(binary.into());
    }
    output_of(
        Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["build", "--release", "--package", "larder"])
            .args(["--target-dir", "target"])
            .current_dir(workspace()),
    )?;
    Ok(workspace().join("target/release/larder"))
}

impl Program for Larder {
    fn title(&self) -> &str {
        "Larder"
    }

    fn setting(&self, durability: Durability) -> &'static str {
        match durability {
            Durability::Synced => "sync",
            Durability::Relaxed => "relaxed",
            Durability::InMemory => "in memory",
        }
    }

    fn command(&self, launch: &Launch) -> Command {
        let (durability, port, data) = (launch.durability, launch.ports.client, &launch.data);
        let mut command = Command::new(&self.binary);
        command.args(["serve", "--threads", "1"]);
        command.args(["--nifi-set-port", "off", "--admin-port", "off"]);
        for (flag, serves) in [
            ("--hazelcast-port", Protocol::Hazelcast),
            ("--nifi-port", Protocol::Nifi),
            ("--redis-port", Protocol::Redis),
        ] {
            let port = (serves == launch.protocol).then(|| port.to_string());
            command.args([flag, port.as_deref().unwrap_or("off")]);
        }
        if launch.members.len() > 1 {
            let peers = launch
                .members
                .iter()
                .map(|it| format!("127.0.0.1:{}", it.peer));
            command.args(["--members", &Vec::from_iter(peers).join(",")]);
            command.args(["--peer-port", &launch.ports.peer.to_string()]);
        }
        if durability == Durability::InMemory {
            command.arg("--in-memory");
        } else {
            command.arg("--data").arg(data);
            command.args(["--durability", self.setting(durability)]);
        }
        command
    }

    fn ready_text(&self) -> &'static str {
        "larder is ready"
    }
}
