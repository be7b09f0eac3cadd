//! The commands that look inside a running member's NiFi map.

mod nifi;

use std::ffi::OsString;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};
use larder_engine::VALUE_BYTES_MAX;
use larder_net::nifi::Cache;

use self::nifi::Client;
use crate::settings::{Door, values};
use crate::text::{escape, unescape};

#[derive(Subcommand)]
pub enum Command {
    /// Print the value of a key in NiFi's map
    Get {
        #[command(flatten)]
        key: Key,
        /// Write exactly the value: no line end, and no escapes on a terminal
        #[arg(long)]
        raw: bool,
        #[command(flatten)]
        member: Address,
    },
    /// Store a value in NiFi's map
    Put {
        #[command(flatten)]
        key: Key,
        /// The value; without it, standard input
        #[arg(allow_negative_numbers = true)]
        value: Option<OsString>,
        #[command(flatten)]
        member: Address,
    },
    /// Remove a key from NiFi's map
    Delete {
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        member: Address,
    },
    /// List the keys of NiFi's map, sorted, with unprintable bytes as \xNN
    Keys {
        #[command(flatten)]
        member: Address,
    },
}

#[derive(Args)]
pub struct Key {
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// Read the key as `larder keys` prints it, with \xNN and \\
    #[arg(long)]
    escaped: bool,
}

#[derive(Args)]
pub struct Address {
    /// The member's IP address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = values::address)]
    host: IpAddr,
    /// Its port for NiFi's map [default: 4557]
    #[arg(long, value_name = "PORT", env = "LARDER_NIFI_PORT")]
    nifi_port: Option<u16>,
    /// Added to the default port
    #[arg(long, value_name = "N", env = "LARDER_PORT_OFFSET", default_value = "0", value_parser = values::offset)]
    port_offset: u16,
}

impl Command {
    /// Returns false if the key is absent.
    pub fn run(self) -> Result<bool> {
        let mut out = BufWriter::new(io::stdout().lock());
        let done = match self {
            Self::Get { key, raw, member } => {
                let key = key.into_bytes()?;
                let value = member.ask(|client| client.get(&key))?;
                match &value {
                    Some(value) if raw => out.write_all(value)?,
                    Some(value) if out.get_ref().is_terminal() => {
                        writeln!(out, "{}", escape(value))?
                    }
                    Some(value) => out.write_all(value).and_then(|()| writeln!(out))?,
                    None => {}
                }
                value.is_some() || report_absent(&key)
            }
            Self::Put { key, value, member } => {
                let (key, value) = (
                    key.into_bytes()?,
                    value.map_or_else(read_input, |value| Ok(value.into_vec()))?,
                );
                member.ask(|client| client.put(&key, &value))?
            }
            Self::Delete { key, member } => {
                let key = key.into_bytes()?;
                member.ask(|client| client.remove(&key))? || report_absent(&key)
            }
            Self::Keys { member } => {
                let mut keys = member.ask(Client::keys)?;
                keys.sort_unstable();
                keys.iter()
                    .try_for_each(|key| writeln!(out, "{}", escape(key)))?;
                true
            }
        };
        out.flush()?;
        Ok(done)
    }
}

impl Key {
    fn into_bytes(self) -> Result<Vec<u8>> {
        let bytes = self.key.into_vec();
        if self.escaped {
            unescape(&bytes)
        } else {
            Ok(bytes)
        }
    }
}

impl Address {
    fn ask<T>(&self, call: impl FnOnce(&mut Client) -> io::Result<T>) -> Result<T> {
        let port = self
            .nifi_port
            .map_or_else(|| Door::Nifi(Cache::Map).default_port(self.port_offset), Ok)?;
        let address = SocketAddr::new(self.host, port);
        let mut client = Client::connect(address).map_err(|error| {
            let remedy = "start one with `larder serve`, ask `larder status` why it waits, or give --host and --nifi-port";
            anyhow!("no member answers at {address}: {error}; {remedy}")
        })?;
        call(&mut client).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => anyhow!("the member at {address} did not answer in time; see its log"),
            _ => anyhow!(
                "the member at {address} hung up, as it does when a value is too large, the disk is \
                 full, an entry is damaged or it is cut off from its cluster; its log says which"
            ),
        })
    }
}

fn read_input() -> io::Result<Vec<u8>> {
    // One byte more than any member takes is enough to be refused.
    let mut value = Vec::new();
    io::stdin()
        .take(VALUE_BYTES_MAX as u64 + 1)
        .read_to_end(&mut value)?;
    Ok(value)
}

fn report_absent(key: &[u8]) -> bool {
    eprintln!("no such key: {}", escape(key));
    false
}
