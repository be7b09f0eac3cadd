//! RESP replies.

use std::borrow::Cow;

use memchr::memchr;

use crate::op::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Resp2 = 2,
    Resp3 = 3,
}

/// A reply in RESP3's types. Under RESP2 each takes the nearest older form.
#[derive(Debug, Clone)]
pub enum Frame {
    Simple(&'static str),
    Error(Error),
    Integer(i64),
    /// In plain decimals.
    Double(String),
    Bulk(Vec<u8>),
    /// For people to read.
    Text(String),
    Null,
    NullArray,
    Array(Vec<Frame>),
    Set(Vec<Frame>),
    Map(Vec<(Frame, Frame)>),
    /// Not the answer to the latest command.
    Push(Vec<Frame>),
}

/// An error reply, from its code on. Clients branch on Redis's wording, so that is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(pub Cow<'static, [u8]>);

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const NOT_AN_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");

    pub const fn fixed(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// Quotes something that the client sent.
    pub fn quoting(before: &str, sent: &[u8], after: &str) -> Self {
        let mut text = [
            before.as_bytes(),
            quotable(sent, usize::MAX),
            after.as_bytes(),
        ]
        .concat();
        while text.pop_if(|byte| END.contains(byte)).is_some() {}
        Self(text.into())
    }

    pub fn quoting_start(before: &str, sent: &[u8], after: &str) -> Self {
        Self::quoting(before, quotable(sent, QUOTED_BYTES_MAX), after)
    }

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }
}

pub const QUOTED_BYTES_MAX: usize = 128;

/// Stops at a zero byte, as Redis does, since clients in C would lose the rest of the error.
pub fn quotable(sent: &[u8], bytes_max: usize) -> &[u8] {
    let start = &sent[..sent.len().min(bytes_max)];
    &start[..memchr(0, start).unwrap_or(start.len())]
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        Self(text.into_bytes().into())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let opening = match refusal {
            Refusal::CutOff | Refusal::Unavailable => "CLUSTERDOWN",
            Refusal::Unknown => "UNKNOWN",
            Refusal::SeveralPartitions => "CROSSSLOT",
            _ if refusal.is_passing() => "TRYAGAIN",
            _ => "ERR",
        };
        format!("{opening} {refusal}").into()
    }
}

impl Frame {
    pub const OK: Self = Self::Simple("OK");

    pub fn bulk(bytes: impl AsRef<[u8]>) -> Self {
        Self::Bulk(bytes.as_ref().into())
    }

    pub fn count(number: usize) -> Self {
        Self::Integer(number as i64)
    }

    /// A map whose keys are names.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Frame)>) -> Self {
        Self::Map(
            fields
                .into_iter()
                .map(|(name, value)| (Self::bulk(name), value))
                .collect(),
        )
    }

    pub fn encode(&self, out: &mut Vec<u8>, version: Version) {
        let is_resp3 = version == Version::Resp3;
        let mut list = |kind: u8, items: &[Frame]| {
            put_header(out, if is_resp3 { kind } else { b'*' }, items.len());
            items.iter().for_each(|item| item.encode(out, version));
        };
        match self {
            Self::Array(items) => list(b'*', items),
            Self::Set(items) => list(b'~', items),
            Self::Push(items) => list(b'>', items),
            Self::Map(pairs) => {
                match version {
                    Version::Resp2 => put_header(out, b'*', 2 * pairs.len()),
                    Version::Resp3 => put_header(out, b'%', pairs.len()),
                }
                for (key, value) in pairs {
                    key.encode(out, version);
                    value.encode(out, version);
                }
            }
            Self::Simple(text) => {
                out.push(b'+');
                out.extend_from_slice(text.as_bytes());
                out.extend_from_slice(END);
            }
            // An error may quote the client, whose line ends must not pass for more replies.
            Self::Error(Error(text)) => {
                out.push(b'-');
                out.extend(
                    text.iter()
                        .map(|byte| if END.contains(byte) { b' ' } else { *byte }),
                );
                out.extend_from_slice(END);
            }
            Self::Integer(number) => put_line(out, b':', *number),
            Self::Double(text) if is_resp3 => out.extend([b",", text.as_bytes(), END].concat()),
            Self::Bulk(bytes) => put_bulk(out, bytes),
            Self::Text(text) if is_resp3 => {
                put_header(out, b'=', "txt:".len() + text.len());
                out.extend([b"txt:", text.as_bytes(), END].concat());
            }
            Self::Text(text) | Self::Double(text) => put_bulk(out, text.as_bytes()),
            Self::Null | Self::NullArray if is_resp3 => out.extend_from_slice(b"_\r\n"),
            Self::Null => out.extend_from_slice(b"$-1\r\n"),
            Self::NullArray => out.extend_from_slice(b"*-1\r\n"),
        }
    }
}

pub const END: &[u8] = b"\r\n";

#[inline]
pub fn put_header(out: &mut Vec<u8>, kind: u8, len: usize) {
    let digit = |number: usize| b'0' + number as u8;
    match len {
        0..10 => out.extend_from_slice(&[kind, digit(len), b'\r', b'\n']),
        10..100 => out.extend_from_slice(&[kind, digit(len / 10), digit(len % 10), b'\r', b'\n']),
        _ => put_line(out, kind, len as i64),
    }
}

pub fn put_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    put_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(END);
}

fn put_line(out: &mut Vec<u8>, kind: u8, number: i64) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(END);
}
