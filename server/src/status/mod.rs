//! `larder status`, and the report that it fetches from the admin port.

mod table;

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use larder_net::cluster::{Role, Status};
use serde::{Deserialize, Serialize};

use crate::remote::Remote;
use crate::text::{escape, escape_json};

#[derive(Args)]
pub struct Command {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

/// What one member knows. The figures are absent until it is ready.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub state: Phase,
    /// In its own store, its backups of other members' partitions included.
    pub entries: Option<u64>,
    /// Sent since its start, to bring other copies up to date.
    pub repaired_entries: Option<u64>,
    pub table_version: Option<u64>,
    pub cluster: Option<Status>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Starting,
    Waiting,
    Ready,
    CutOff,
    Stopping,
    Removed,
}

impl Command {
    /// Says whether all is well.
    pub fn run(self) -> Result<bool> {
        let report = self.remote.report()?;
        if self.json {
            let json = serde_json::to_string_pretty(&report)?;
            writeln!(io::stdout(), "{}", escape_json(&json))?;
        } else {
            table::print(&mut io::stdout().lock(), &report)?;
        }
        Ok(report.is_healthy())
    }
}

impl Report {
    /// The state, and whom the member waits for, in one line.
    pub fn headline(&self) -> String {
        match (self.state, self.waiting_for()) {
            (Phase::Waiting, Some(reason)) => format!("waiting for {reason}"),
            (Phase::CutOff, Some(reason)) => format!("cut off, and waiting for {reason}"),
            (state, _) => state.to_string(),
        }
    }

    fn waiting_for(&self) -> Option<String> {
        let reason = self.cluster.as_ref()?.waiting.as_ref()?;
        Some(escape(reason.as_bytes()))
    }

    fn is_healthy(&self) -> bool {
        self.state == Phase::Ready
            && self.cluster.as_ref().is_none_or(|it| {
                it.leader.is_some()
                    && !lacks_voters(it)
                    && it.short_of_copies.is_empty()
                    && it.without_primary.is_empty()
            })
    }
}

/// Until a third member has its vote, the first is still vital.
fn lacks_voters(status: &Status) -> bool {
    let staying = status.members.iter().filter(|it| it.role != Role::Leaving);
    staying.count() >= 3 && status.members.iter().filter(|it| it.votes).count() < 3
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Starting => "starting",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
            Self::CutOff => "cut off",
            Self::Stopping => "stopping",
            Self::Removed => "removed",
        })
    }
}
