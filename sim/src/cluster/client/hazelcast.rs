//! The client's side of Hazelcast's protocol, on the one map that the simulation has for it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Line, Trouble, decode_value};
use crate::cluster::request::{Answer, Key, Request, Text, pad};

const MAP: &[u8] = b"grid";
/// No partition hash, and the type of an array of bytes.
const BLOB_HEADER: [u8; 8] = [0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xF4];

const WHOLE: u16 = 0xC000;
const FINAL: u16 = 0x2000;
const NULL: u16 = 0x0400;
const EVENT: u16 = 0x0200;
const STRUCTURE: u16 = 0x1800;
/// Far more than any client of the simulation stores.
const FRAME_BYTES_MAX: u32 = 16 << 20;
/// The codes that leave the outcome open.
const UNKNOWN: [i32; 2] = [52, 80];

pub const OF_MAP: i64 = -1;
const THREAD: i64 = 0;

/// A call on the map.
pub struct Call {
    method: i32,
    fixed: Vec<u8>,
    blobs: Vec<Vec<u8>>,
}

/// A reply or an event.
#[derive(Debug)]
pub struct Message {
    pub is_event: bool,
    is_error: bool,
    pub correlation: i64,
    /// After the header.
    pub fixed: Vec<u8>,
    /// Without those that only begin or end something.
    pub frames: Vec<Option<Vec<u8>>>,
}

impl Call {
    pub fn new(method: i32, numbers: &[i64]) -> Self {
        Self::of_bytes(
            method,
            numbers.iter().flat_map(|it| it.to_le_bytes()).collect(),
        )
    }

    pub fn of_bytes(method: i32, fixed: Vec<u8>) -> Self {
        let blobs = Vec::new();
        Self {
            method,
            fixed,
            blobs,
        }
    }

    /// Adds a key or a value.
    pub fn with(mut self, text: &str) -> Self {
        self.blobs.push([&BLOB_HEADER[..], &pad(text)].concat());
        self
    }

    pub fn of(key: &Key, request: &Request) -> Self {
        let on_key = |method, numbers: &[i64]| Self::new(method, numbers).with(&key.name);
        match request {
            Request::Get => on_key(0x0102, &[THREAD]),
            Request::Exists => on_key(0x0106, &[THREAD]),
            Request::Set(new) => on_key(0x010F, &[THREAD, OF_MAP]).with(new),
            Request::SetFor(new, ttl) => {
                on_key(0x010F, &[THREAD, ttl.as_millis() as i64]).with(new)
            }
            Request::Delete => on_key(0x0109, &[THREAD]),
            Request::PutIfAbsent(new) | Request::Replace { read: None, new } => {
                on_key(0x010E, &[THREAD, OF_MAP]).with(new)
            }
            Request::Replace {
                read: Some(read),
                new,
            } => on_key(0x0105, &[THREAD]).with(read).with(new),
            other => panic!("Hazelcast's protocol lacks {other:?}"),
        }
    }
}

impl Message {
    pub fn is_true(&self) -> bool {
        self.fixed.first() == Some(&1)
    }

    /// The key or the value in a frame.
    pub(super) fn text(&self, frame: usize) -> Result<Option<Text>, Trouble> {
        let Some(blob) = self.frames.get(frame) else {
            return Err(Trouble::mismatch(format!("{self:?} lacks a field")));
        };
        let payload = blob
            .as_ref()
            .map(|it| it.strip_prefix(&BLOB_HEADER).unwrap_or(it));
        payload.map(decode_value).transpose()
    }

    pub fn failure(&self) -> Option<Answer> {
        let field = |frame: usize| {
            self.frames
                .get(frame)
                .cloned()
                .flatten()
                .unwrap_or_default()
        };
        let code = field(0).try_into().map_or(0, i32::from_le_bytes);
        self.is_error.then(|| match UNKNOWN.contains(&code) {
            true => Answer::Unknown,
            false => Answer::Refused(String::from_utf8_lossy(&field(2)).into()),
        })
    }

    pub(super) fn succeeded(self) -> Result<Self, Trouble> {
        match self.failure() {
            Some(Answer::Refused(reason)) => Err(Trouble::Refused(reason)),
            Some(_) => Err(Trouble::Closed),
            None => Ok(self),
        }
    }
}

impl Line {
    /// Also uses the map once, so that no later call has to wait for that.
    pub(super) async fn authenticate(&mut self, client: u64) -> Result<(), Trouble> {
        self.stream.write_all(b"CP2").await?;
        let fixed = [&[0][..], &u128::from(client).to_le_bytes(), &[1]].concat();
        self.call(&Call::of_bytes(0x0001, fixed)).await?;
        let first_use = Call::new(0x0112, &[]).with("nothing");
        self.call(&first_use).await.map(drop)
    }

    /// Returns the correlation id.
    pub(super) fn put_call(&mut self, call: &Call, into: &mut Vec<u8>) -> i64 {
        self.calls += 1;
        let (kind, partition) = (call.method << 8, -1_i32);
        let head = [
            &kind.to_le_bytes()[..],
            &self.calls.to_le_bytes(),
            &partition.to_le_bytes(),
            &call.fixed,
        ];
        let mut frames = vec![(WHOLE, head.concat()), (0, MAP.into())];
        frames.extend(call.blobs.iter().map(|blob| (0, blob.clone())));
        frames.last_mut().expect("there are two").0 |= FINAL;
        for (flags, content) in frames {
            into.extend((6 + content.len() as u32).to_le_bytes());
            into.extend(flags.to_le_bytes());
            into.extend(content);
        }
        self.calls
    }

    pub(super) async fn send_call(&mut self, call: &Call) -> Result<i64, Trouble> {
        let mut bytes = Vec::new();
        let correlation = self.put_call(call, &mut bytes);
        self.stream.write_all(&bytes).await?;
        Ok(correlation)
    }

    pub(super) async fn call(&mut self, call: &Call) -> Result<Message, Trouble> {
        let correlation = self.send_call(call).await?;
        self.take_reply_to(correlation).await?.succeeded()
    }

    /// Replies keep their order as long as no call meets a lock.
    pub(super) async fn take_hazelcast(
        &mut self,
        request: &Request,
        calls_after: usize,
    ) -> Result<Answer, Trouble> {
        let reply = self.take_reply_to(self.calls - calls_after as i64).await?;
        Ok(match (reply.failure(), request) {
            (Some(failure), _) => failure,
            (_, Request::Get | Request::PutIfAbsent(_)) => Answer::Value(reply.text(0)?),
            (_, Request::Replace { read: None, .. }) => Answer::Flag(reply.text(0)?.is_none()),
            (_, Request::Set(_) | Request::SetFor(..)) => Answer::Done,
            _ => Answer::Flag(reply.is_true()),
        })
    }

    pub(super) async fn grid_keys(&mut self) -> Result<Vec<Vec<u8>>, Trouble> {
        let reply = self.call(&Call::new(0x0122, &[])).await?;
        let keys = reply.frames.into_iter().flatten();
        Ok(keys
            .map(|mut blob| blob.split_off(BLOB_HEADER.len()))
            .collect())
    }

    pub(super) async fn take_message(&mut self) -> Result<Message, Trouble> {
        let (first_flags, first) = self.take_frame().await?;
        let is_event = first_flags & EVENT != 0;
        let Some((head, fixed)) = first.split_at_checked(if is_event { 16 } else { 13 }) else {
            return Err(Trouble::mismatch(format!("{first:?} begins no message")));
        };
        let (mut flags, mut frames) = (first_flags, Vec::new());
        while flags & FINAL == 0 {
            let content;
            (flags, content) = self.take_frame().await?;
            if flags & STRUCTURE == 0 {
                frames.push((flags & NULL == 0).then_some(content));
            }
        }
        Ok(Message {
            is_event,
            is_error: head[..4] == [0; 4],
            correlation: i64::from_le_bytes(head[4..12].try_into().expect("it has eight")),
            fixed: fixed.into(),
            frames,
        })
    }

    async fn take_reply_to(&mut self, correlation: i64) -> Result<Message, Trouble> {
        match self.take_message().await? {
            reply if reply.correlation == correlation && !reply.is_event => Ok(reply),
            other => Err(Trouble::mismatch(format!(
                "{other:?} answered call {correlation}"
            ))),
        }
    }

    async fn take_frame(&mut self) -> Result<(u16, Vec<u8>), Trouble> {
        let (length, flags) = (
            self.stream.read_u32_le().await?,
            self.stream.read_u16_le().await?,
        );
        if !(6..FRAME_BYTES_MAX).contains(&length) {
            return Err(Trouble::mismatch(format!("a frame claims {length} bytes")));
        }
        let mut content = vec![0; length as usize - 6];
        self.stream.read_exact(&mut content).await?;
        Ok((flags, content))
    }
}
