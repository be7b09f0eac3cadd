//! A connection between two members, as frames.

use std::io::{self, ErrorKind};

use bytes::{Bytes, BytesMut};
use futures_util::SinkExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio_util::codec::{Decoder, FramedWrite, LengthDelimitedCodec};

use super::{Incarnation, MemberId};
use crate::connection::Stream;

pub(super) const FRAME_BYTES_MAX: usize = 2 << 30;
const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES: usize = 64 << 10;
/// Feeding more than this flushes first.
const UNFLUSHED_BYTES_MAX: usize = 256 << 10;
/// A buffer that has held a larger frame is given back.
const KEPT_BYTES_MAX: usize = 4 << 20;

pub struct Link {
    pub peer: MemberId,
    pub peer_incarnation: Incarnation,
    pub number: LinkNumber,
    pub reader: LinkReader,
    pub writer: LinkWriter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// From a primary to a copy.
    Stream,
    /// Forwarded requests.
    Calls,
    /// The Raft group of the shared objects.
    Objects,
}

/// Rises with each link that a member dials, across its lives too. Both ends know it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LinkNumber {
    pub(super) incarnation: Incarnation,
    pub(super) count: u64,
}

pub struct LinkReader {
    half: ReadHalf<Box<dyn Stream>>,
    codec: LengthDelimitedCodec,
    buffer: BytesMut,
}

pub struct LinkWriter {
    frames: FramedWrite<WriteHalf<Box<dyn Stream>>, LengthDelimitedCodec>,
    is_bloated: bool,
}

pub(super) fn split(stream: Box<dyn Stream>, frame_bytes_max: usize) -> (LinkReader, LinkWriter) {
    let codec = |bytes_max| {
        LengthDelimitedCodec::builder()
            .max_frame_length(bytes_max)
            .new_codec()
    };
    let (reading, writing) = tokio::io::split(stream);
    let reader = LinkReader {
        half: reading,
        codec: codec(frame_bytes_max),
        buffer: BytesMut::new(),
    };
    let mut writer = LinkWriter {
        frames: FramedWrite::new(writing, codec(FRAME_BYTES_MAX)),
        is_bloated: false,
    };
    writer.frames.set_backpressure_boundary(UNFLUSHED_BYTES_MAX);
    (reader, writer)
}

impl LinkReader {
    /// Cancel-safe. The end of the stream is an error.
    pub async fn next(&mut self) -> io::Result<Bytes> {
        loop {
            if let Some(frame) = self.next_buffered()? {
                return Ok(frame);
            }
            if self.buffer.capacity() - self.buffer.len() < READ_BYTES_MIN {
                self.buffer.reserve(READ_BYTES);
            }
            if self.half.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up"));
            }
        }
    }

    /// A frame that has already been read whole, if there is one.
    pub fn next_buffered(&mut self) -> io::Result<Option<Bytes>> {
        let frame = self.codec.decode(&mut self.buffer)?;
        if frame.as_ref().is_some_and(|it| it.len() > KEPT_BYTES_MAX) {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(frame.map(BytesMut::freeze))
    }

    pub(super) fn allow(&mut self, frame_bytes_max: usize) {
        self.codec.set_max_frame_length(frame_bytes_max);
    }

    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        postcard::from_bytes(&self.next().await?)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }
}

impl LinkWriter {
    /// The frame may not leave until [`flush`](Self::flush).
    pub async fn feed(&mut self, frame: Bytes) -> io::Result<()> {
        self.is_bloated |= frame.len() > KEPT_BYTES_MAX;
        self.frames.feed(frame).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        SinkExt::<Bytes>::flush(&mut self.frames).await?;
        if std::mem::take(&mut self.is_bloated) {
            *self.frames.write_buffer_mut() = BytesMut::new();
        }
        Ok(())
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.feed(crate::encode(message).into()).await?;
        self.flush().await
    }
}
