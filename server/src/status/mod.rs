//! `larder status`, and the report that it fetches from the admin port.

mod table;

use std::fmt;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::header::HOST;
use hyper_util::rt::TokioIo;
use larder_net::cluster::Status;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::runtime::Builder;

use crate::settings::{Door, values};
use crate::text::{escape, escape_json};

const PATIENCE: Duration = Duration::from_secs(10);
const REPORT_BYTES_MAX: usize = 1 << 20;

#[derive(Args)]
pub struct Command {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// The member's IP address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = values::address)]
    host: IpAddr,
    /// Its admin port [default: 8557]
    #[arg(long, value_name = "PORT", env = "LARDER_ADMIN_PORT")]
    admin_port: Option<u16>,
    /// Added to the default port
    #[arg(long, value_name = "N", env = "LARDER_PORT_OFFSET", default_value = "0", value_parser = values::offset)]
    port_offset: u16,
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
}

impl Command {
    /// Says whether all is well.
    pub fn run(self) -> Result<bool> {
        let port = self
            .admin_port
            .map_or_else(|| Door::Admin.default_port(self.port_offset), Ok)?;
        let address = SocketAddr::new(self.host, port);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let report =
            runtime.block_on(async { tokio::time::timeout(PATIENCE, fetch(address)).await });
        let report = report.map_err(|_| {
            anyhow!("the member at {address} did not answer in time; see its log, or ask another")
        })??;
        if self.json {
            let json = serde_json::to_string_pretty(&report)?;
            writeln!(io::stdout(), "{}", escape_json(&json))?;
        } else {
            table::print(&mut io::stdout().lock(), &report)?;
        }
        Ok(report.is_healthy())
    }
}

async fn fetch(address: SocketAddr) -> Result<Report> {
    let stream = TcpStream::connect(address).await.map_err(|error| {
        let remedy = "start one with `larder serve`, or give --host and --admin-port";
        anyhow!("no member answers at {address}: {error}; {remedy}")
    })?;
    get_report(stream, address).await.map_err(|error| {
        let error = escape(error.to_string().as_bytes());
        anyhow!("{address} sent no status ({error}); check that it is a member's admin port")
    })
}

async fn get_report(stream: TcpStream, address: SocketAddr) -> Result<Report> {
    let (mut client, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get("/status").header(HOST, address.to_string());
    let response = client.send_request(request.body(String::new())?).await?;
    let body = Limited::new(response.into_body(), REPORT_BYTES_MAX).collect();
    let body = body.await.map_err(anyhow::Error::from_boxed)?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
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
                    && it.short_of_copies.is_empty()
                    && it.without_primary.is_empty()
            })
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Starting => "starting",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
            Self::CutOff => "cut off",
            Self::Stopping => "stopping",
        })
    }
}
