//! What clients ask and are told, apart from any protocol.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A value. One that ends in `*` and a number is padded with that many bytes on the wire.
/// None may hold a `|`.
pub type Text = Arc<str>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub space: Space,
    pub name: Text,
}

/// Where a key lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// NiFi's map, which is spread over all partitions. Both protocols reach it.
    Spread,
    /// A Redis database, in partition 0.
    Whole,
    /// Two keys of another, which get every request together, in a transaction.
    Pair,
    /// The one map that may have a limit or a TTL.
    Cache,
    /// Hazelcast's map, which only that protocol reaches.
    Grid,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    Get,
    Exists,
    Set(Text),
    SetFor(Text, Duration),
    Delete,
    /// Answered with the value that was there.
    PutIfAbsent(Text),
    /// Sets the value if it is still the one that was read.
    Replace {
        read: Option<Text>,
        new: Text,
    },
    Add(i64),
    /// Answered with the new length.
    Append(Text),
    /// What emptying the whole map does to one key.
    Clear,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Done,
    Value(Option<Text>),
    Flag(bool),
    Number(i64),
    /// It was certainly not applied.
    Refused(String),
    /// It may be applied at any time, or never.
    Unknown,
}

impl Space {
    /// Those that Redis's protocol reaches.
    pub const OF_REDIS: [Self; 4] = [Self::Spread, Self::Whole, Self::Pair, Self::Cache];

    pub fn key(self, name: &str) -> Key {
        Key {
            space: self,
            name: name.into(),
        }
    }

    /// Its number in Redis's protocol.
    pub fn database(self) -> usize {
        self as usize
    }
}

impl Request {
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Get | Self::Exists)
    }

    /// Whether, with this answer, it has or may have any bearing on the key.
    pub fn tells(&self, answer: &Answer) -> bool {
        answer.is_served() || *answer == Answer::Unknown && self.writes()
    }

    /// The value that it may store whole.
    pub fn value(&self) -> Option<&Text> {
        match self {
            Self::Set(new)
            | Self::SetFor(new, _)
            | Self::PutIfAbsent(new)
            | Self::Replace { new, .. } => Some(new),
            _ => None,
        }
    }
}

impl Answer {
    pub fn value(text: &str) -> Self {
        Self::Value(Some(text.into()))
    }

    pub fn is_served(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Unknown)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}/{}", self.space, self.name)
    }
}

/// A value as it goes on the wire.
pub fn pad(text: &str) -> Vec<u8> {
    let Some(Ok(padding_bytes)) = text
        .rsplit_once('*')
        .map(|(_, count)| count.parse::<usize>())
    else {
        return text.into();
    };
    let line = format!("{text}|");
    let mut bytes = line.repeat(2 + padding_bytes / line.len()).into_bytes();
    bytes.truncate(line.len() + padding_bytes);
    bytes
}

/// `None` if `pad` gives these bytes for no text.
pub fn unpad(bytes: &[u8]) -> Option<Text> {
    let text = str::from_utf8(bytes.split(|&byte| byte == b'|').next()?).ok()?;
    (pad(text) == bytes).then(|| text.into())
}
