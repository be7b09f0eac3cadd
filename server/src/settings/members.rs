//! The addresses in `--members`. Every member must arrive at the same spelling of each.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use super::values::Parsed;

/// Not moved by `--port-offset`, since the list is the same everywhere and the offset is not.
pub const PEER_PORT: u16 = 7557;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberAddress {
    host: Host,
    port: u16,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Host {
    Ip(IpAddr),
    Name(String),
}

/// One value of the flag, which may be repeated.
pub type List = Vec<MemberAddress>;

pub fn list(text: &str) -> Parsed<List> {
    // An empty list is refused, or an unset shell variable would start a member alone.
    let text = text.trim().trim_end_matches(',');
    text.split(',').map(str::parse).collect()
}

/// The narrowest address on which all of `members` can reach the one that has `port`.
pub fn address_to_listen_on(members: &[MemberAddress], port: u16) -> IpAddr {
    let is_v6 = |member: &MemberAddress| member.ip().is_some_and(|ip| ip.is_ipv6());
    let is_loopback = |member: &MemberAddress| member.ip().is_some_and(|ip| ip.is_loopback());
    if members.iter().all(is_loopback) {
        let this = members.iter().find(|member| member.port == port);
        this.and_then(MemberAddress::ip)
            .unwrap_or(Ipv4Addr::LOCALHOST.into())
    } else if members.iter().any(is_v6) {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    }
}

impl MemberAddress {
    /// If it is known without asking a name server.
    fn ip(&self) -> Option<IpAddr> {
        match &self.host {
            Host::Ip(ip) => Some(*ip),
            Host::Name(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
        }
    }
}

impl FromStr for MemberAddress {
    type Err = String;

    fn from_str(text: &str) -> Parsed<Self> {
        let text = text.trim().to_ascii_lowercase();
        let with_port = || {
            let (host, port) = text.rsplit_once(':')?;
            let port = port.trim().parse().ok().filter(|&port| port > 0)?;
            Some((Host::parse(host.trim())?, port))
        };
        let parts = Host::parse(&text).map(|host| (host, PEER_PORT));
        let (host, port) = parts.or_else(with_port).ok_or_else(|| {
            format!(
                "{text:?} is not a member's address; give HOST or HOST:PORT for each, with commas \
                 between them, such as nifi-1,10.0.0.2:7557,[fd00::3]:7557"
            )
        })?;
        match host {
            Host::Ip(ip) if ip.is_unspecified() => Err(format!(
                "{ip} names no host; give the address at which the others reach that member"
            )),
            _ => Ok(Self { host, port }),
        }
    }
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let bracketed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        if let Ok(ip) = bracketed.unwrap_or(text).parse() {
            return Some(Self::Ip(ip));
        }
        // Without a letter it is a port alone, or a mistyped IP address.
        let is_name = text.contains(|letter: char| letter.is_ascii_alphabetic())
            && (text.chars())
                .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
        is_name.then(|| Self::Name(text.into()))
    }
}

impl fmt::Display for MemberAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Ip(ip) => SocketAddr::new(*ip, self.port).fmt(out),
            Host::Name(name) => write!(out, "{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_one_spelling() {
        let members =
            list(" NiFi-1 , b.example: 80,10.0.0.3,FD00:0::4,[::1],[fd00::5]:9, ").unwrap();
        assert_eq!(
            Vec::from_iter(members.iter().map(ToString::to_string)).join(" "),
            "nifi-1:7557 b.example:80 10.0.0.3:7557 [fd00::4]:7557 [::1]:7557 [fd00::5]:9"
        );
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in [
            "",
            "a,,b",
            "a b",
            "a;b",
            "a:",
            "a:0",
            "a:65536",
            "7557",
            "10.0.0",
            "0.0.0.0",
            "tcp://a:1",
            "[a]:1",
        ] {
            assert!(list(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_peer_port_stays_on_loopback_if_every_member_does() {
        for (members, expected) in [
            ("localhost:1,127.0.0.1:2", "127.0.0.1"),
            ("127.0.0.1:1,127.0.0.2:2", "127.0.0.2"),
            ("[::1]:1,[::1]:2", "::1"),
            ("127.0.0.1:2,nifi-2", "0.0.0.0"),
            ("10.0.0.1,fd00::2", "::"),
        ] {
            let address = address_to_listen_on(&list(members).unwrap(), 2);
            assert_eq!(address.to_string(), expected, "{members}");
        }
    }
}
