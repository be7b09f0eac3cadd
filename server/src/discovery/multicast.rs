//! Finding members on the local network. A seeker calls to a group, and each member of its cluster
//! name answers it directly.
//!
//! Calls and answers are one line of text: `larder 1 call|answer NAME HOST:PORT`. The host 0.0.0.0
//! stands for the address that the datagram came from.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use anyhow::anyhow;
use larder_net::cluster::MEMBERS_MAX;
use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::settings::members::{MemberAddress, PEER_PORT};

/// In the range that RFC 2365 keeps for local use.
const GROUP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 255, 75, 57), PEER_PORT);
const OPENING: &str = "larder 1";
const CALL: &str = "call";
const ANSWER: &str = "answer";
/// Room for the longest name and address.
const DATAGRAM_BYTES_MAX: usize = 512;
const ANSWER_TIME_MAX: Duration = Duration::from_millis(300);

/// What this member says of itself.
#[derive(Clone)]
pub struct Beacon {
    name: String,
    address: String,
    /// Unspecified leaves the choice to the routing table.
    interface: Ipv4Addr,
}

impl Beacon {
    pub fn new(name: &str, listens_at: SocketAddr, advertise: Option<&MemberAddress>) -> Self {
        let interface = match listens_at.ip() {
            IpAddr::V4(ip) => ip,
            IpAddr::V6(_) => Ipv4Addr::UNSPECIFIED,
        };
        let bound = match listens_at.ip().is_unspecified() {
            true => (Ipv4Addr::UNSPECIFIED, listens_at.port()).into(),
            false => listens_at,
        };
        Self {
            name: name.into(),
            address: advertise.map_or(bound.to_string(), ToString::to_string),
            interface,
        }
    }

    pub(super) fn join_group(&self) -> anyhow::Result<UdpSocket> {
        // Bound to the group, it hears nothing that was sent from afar to the host itself.
        let joined = open(GROUP, |socket| {
            socket.set_reuse_address(true)?;
            socket.join_multicast_v4(GROUP.ip(), &self.interface)
        });
        joined.map_err(|error| {
            anyhow!(
                "cannot listen for multicast on {GROUP}: {error}; give --peer-bind this host's \
                 IPv4 address, or use --members or --discover dns:NAME instead"
            )
        })
    }

    pub(super) async fn answer(self, socket: UdpSocket) {
        let answer = self.line(ANSWER);
        loop {
            match self.receive(&socket, CALL).await {
                // The seeker calls again if this is lost.
                Ok((_, seeker)) => _ = socket.send_to(answer.as_bytes(), seeker).await,
                Err(_) => sleep(ANSWER_TIME_MAX).await,
            }
        }
    }

    pub(super) async fn seek(self) -> Vec<String> {
        let (mut found, deadline) = (BTreeSet::new(), Instant::now() + ANSWER_TIME_MAX);
        if let Ok(Err(error)) = timeout_at(deadline, self.call(&mut found)).await {
            tracing::debug!(%error, "cannot call by multicast");
            sleep_until(deadline).await;
        }
        Vec::from_iter(found)
    }

    async fn call(&self, found: &mut BTreeSet<String>) -> io::Result<()> {
        let socket = open(SocketAddrV4::new(self.interface, 0), |socket| {
            socket.set_multicast_ttl_v4(1)?;
            socket.set_multicast_if_v4(&self.interface)
        })?;
        socket.send_to(self.line(CALL).as_bytes(), GROUP).await?;
        while found.len() < MEMBERS_MAX {
            found.insert(self.receive(&socket, ANSWER).await?.0);
        }
        Ok(())
    }

    /// The peer address and the sender of the next datagram of this kind and this cluster name.
    async fn receive(&self, socket: &UdpSocket, kind: &str) -> io::Result<(String, SocketAddr)> {
        let mut datagram = [0; DATAGRAM_BYTES_MAX];
        loop {
            let (len, sender) = socket.recv_from(&mut datagram).await?;
            if let Some(address) = self.read(&datagram[..len], kind, sender.ip()) {
                return Ok((address, sender));
            }
        }
    }

    fn line(&self, kind: &str) -> String {
        format!("{OPENING} {kind} {} {}", self.name, self.address)
    }

    fn read(&self, datagram: &[u8], kind: &str, sender: IpAddr) -> Option<String> {
        let expected = format!("{OPENING} {kind} {} ", self.name);
        let address = str::from_utf8(datagram).ok()?.strip_prefix(&expected)?;
        let address = match address.strip_prefix("0.0.0.0:") {
            Some(port) => &format!("{sender}:{port}"),
            None => address,
        };
        Some(address.parse::<MemberAddress>().ok()?.to_string())
    }
}

fn open(at: SocketAddrV4, prepare: impl Fn(&Socket) -> io::Result<()>) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    prepare(&socket)?;
    socket.set_nonblocking(true)?;
    socket.bind(&at.into())?;
    UdpSocket::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_of_this_version_and_name_gives_an_address() {
        let beacon = Beacon::new("blue", "[::]:7".parse().unwrap(), None);
        let read = |line: &[u8]| beacon.read(line, ANSWER, [10, 0, 0, 9].into());
        assert_eq!(read(beacon.line(ANSWER).as_bytes()).unwrap(), "10.0.0.9:7");
        assert_eq!(read(b"larder 1 answer blue Nifi-1:8").unwrap(), "nifi-1:8");
        for line in [
            &b"larder 2 answer blue a:1"[..],
            b"larder 1 call blue a:1",
            b"larder 1 answer blue-2 a:1",
            b"larder 1 answer blue 0.0.0.0:x",
            b"larder 1 answer blue \xff:1",
            b"",
        ] {
            assert_eq!(read(line), None, "{}", line.escape_ascii());
        }
    }
}
