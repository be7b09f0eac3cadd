//! Authentication, whose reply says which member owns each partition.

use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, bail, ensure};

use super::{
    BEGIN, END, FINAL, FRAME_HEADER_BYTES, NULL, REPLY_HEAD_BYTES, UNFRAGMENTED, push_frame,
};
use crate::generator::SILENCE_MAX;

const AUTHENTICATE: u32 = 0x00_0100;
const UUID_BYTES: usize = 17;
const REPLY_BYTES_MAX: u64 = 1 << 20;

/// The members that own partitions. They are looked for on loopback, whatever host they name.
pub struct Partitions {
    pub ports: Vec<u16>,
    /// For each partition, an index into `ports`.
    pub owners: Vec<usize>,
}

/// A frame, or the frames between a BEGIN and its END.
pub enum Part {
    Frame(Vec<u8>),
    Group(Vec<Part>),
}

impl Partitions {
    pub fn ask(port: u16) -> Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot connect to 127.0.0.1:{port}"))?;
        stream.set_read_timeout(Some(SILENCE_MAX))?;
        Self::read(&authenticate(&mut stream)?)
            .context("the member gave no whole table of partitions")
    }

    fn read(reply: &[Part]) -> Option<Self> {
        use Part::{Frame, Group};
        let [
            Frame(head),
            _,
            _,
            _,
            _,
            Group(members),
            Group(shares),
            Frame(uuids),
            ..,
        ] = reply
        else {
            return None;
        };
        // After the status, the member's UUID and the version of serialization.
        let count = numbers(head.get(REPLY_HEAD_BYTES + 1 + UUID_BYTES + 1..)?).next()?;
        let (mut ports, mut owned) = (Vec::new(), Vec::new());
        for (share, uuid) in shares.iter().zip(uuids.chunks(UUID_BYTES)) {
            let Frame(share) = share else { return None };
            if !share.is_empty() {
                owned.extend(numbers(share).map(|partition| (partition, ports.len())));
                ports.push(members.iter().find_map(|member| port_of(member, uuid))?);
            }
        }
        owned.sort_unstable();
        let (partitions, owners): (Vec<_>, _) = owned.into_iter().unzip();
        (count > 0 && partitions.into_iter().eq(0..count)).then_some(Self { ports, owners })
    }

    /// Whether that many members each own their share.
    pub fn are_spread_over(&self, members: usize) -> bool {
        let owned = |member| self.owners.iter().filter(|&&owner| owner == member).count();
        (0..members).all(|member| owned(member) >= self.owners.len() / members)
    }
}

fn port_of(member: &Part, uuid: &[u8]) -> Option<u16> {
    let Part::Group(member) = member else {
        return None;
    };
    let [Part::Frame(head), Part::Group(address), ..] = &member[..] else {
        return None;
    };
    let Part::Frame(port) = address.first()? else {
        return None;
    };
    let port = numbers(port).next().filter(|_| head.starts_with(uuid))?;
    port.try_into().ok()
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// Each connection is a client of its own, in the default cluster.
pub fn authenticate(stream: &mut TcpStream) -> Result<Vec<Part>> {
    const SERIALIZATION_VERSION: u8 = 1;
    const ALL_MEMBERS: u8 = 1;
    let uuid = [1, 2].map(|half| RandomState::new().hash_one(half).to_le_bytes());
    let (kind, id, no_partition) = (AUTHENTICATE.to_le_bytes(), [0; 8], [0xff; 4]);
    let options = [SERIALIZATION_VERSION, ALL_MEMBERS, 0];
    let mut request = b"CP2".to_vec();
    push_frame(
        &mut request,
        UNFRAGMENTED,
        [
            &kind,
            &id,
            &no_partition,
            &[0],
            uuid.as_flattened(),
            &options,
        ],
    );
    // The cluster, no user, no password; the client's type, version and name; no labels.
    for (flags, text) in [
        (0, "dev"),
        (NULL, ""),
        (NULL, ""),
        (0, "RST"),
        (0, "5.5.0"),
        (0, "larder-benches"),
        (BEGIN, ""),
        (END | FINAL, ""),
    ] {
        push_frame(&mut request, flags, [text.as_bytes()]);
    }
    stream.write_all(&request)?;

    let reply = read_message(stream.take(REPLY_BYTES_MAX))?;
    let accepted = matches!(reply.first(), Some(Part::Frame(head))
        if numbers(head).next() == Some(AUTHENTICATE + 1) && head.get(REPLY_HEAD_BYTES) == Some(&0));
    ensure!(
        accepted,
        "the member refused the client; its cluster must be named dev"
    );
    Ok(reply)
}

pub fn read_message(mut stream: impl Read) -> Result<Vec<Part>> {
    let (mut parts, mut outer) = (Vec::new(), Vec::new());
    loop {
        let mut header = [0; FRAME_HEADER_BYTES];
        stream.read_exact(&mut header)?;
        let [length @ .., low, high] = header;
        let flags = u16::from_le_bytes([low, high]);
        let content_bytes =
            u64::from(u32::from_le_bytes(length)).saturating_sub(header.len() as u64);
        let mut content = Vec::new();
        stream
            .by_ref()
            .take(content_bytes)
            .read_to_end(&mut content)?;

        if flags & BEGIN != 0 {
            outer.push(std::mem::take(&mut parts));
        } else if flags & END != 0 {
            let Some(around) = outer.pop() else {
                bail!("the reply ends a struct that never began")
            };
            let group = std::mem::replace(&mut parts, around);
            parts.push(Part::Group(group));
        } else {
            parts.push(Part::Frame(content));
        }
        if flags & FINAL != 0 {
            return Ok(parts);
        }
    }
}
