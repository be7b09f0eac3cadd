//! Ports, taken at the start and opened when there is somebody to answer.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

use crate::settings::Door;

/// Room for every client to connect again at once after a restart.
const BACKLOG_CONNECTIONS: u32 = 4096;

/// A port that refuses connections. Were they queued, a write might be made long after its client
/// had given up, and DetectDuplicate would take its own retry for a duplicate.
pub struct ClosedPort {
    pub door: Door,
    pub address: SocketAddr,
    socket: TcpSocket,
}

impl ClosedPort {
    pub fn bind(door: Door, address: SocketAddr) -> Result<Self> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        };
        let port = socket.and_then(|socket| {
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok(Self {
                door,
                address: socket.local_addr()?,
                socket,
            })
        });
        port.map_err(|error| explain(door, address, &error))
    }

    /// Two sockets may be bound to one port until either listens. This finds out now which has it.
    pub fn claim(self) -> Result<Self> {
        let listening = SockRef::from(&self.socket).listen(BACKLOG_CONNECTIONS as i32);
        listening.map_err(|error| explain(self.door, self.address, &error))?;
        Ok(self)
    }

    pub fn open(self) -> Result<TcpListener> {
        let listener = self.socket.listen(BACKLOG_CONNECTIONS);
        listener.map_err(|error| explain(self.door, self.address, &error))
    }
}

fn explain(door: Door, address: SocketAddr, error: &io::Error) -> anyhow::Error {
    let flag = format!("--{}-port", door.name());
    let remedy = match (error.kind(), door) {
        (ErrorKind::AddrInUse, Door::Peer) => {
            format!("stop what is using it, or give --port-offset, or {flag} another port")
        }
        (ErrorKind::AddrInUse, _) => {
            format!("stop what is using it, or give {flag} another port or off")
        }
        (ErrorKind::PermissionDenied, _) => format!("give {flag} a port above 1023"),
        (_, Door::Peer) => "give --peer-bind an address of this host".into(),
        _ => "give --bind an address of this host".into(),
    };
    anyhow!("cannot listen on {address}: {error}; {remedy}")
}
