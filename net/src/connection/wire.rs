//! Moving bytes to and from a client that may stall.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::{Hangup, Input, Stream};

/// How long a client may stay silent in the middle of a request, or leave replies untaken.
pub const STALL_DEADLINE: Duration = Duration::from_secs(15);
/// How much a client may send while it takes no replies.
const BACKLOG_BYTES_MAX: usize = 128 << 20;
const BACKLOG_STEP_BYTES: usize = 64 << 10;

pub struct Wire<S> {
    stream: S,
    /// Some clients send a whole pipeline before they read. If we only waited to write, each side
    /// would wait for the other.
    backlog: Vec<u8>,
    ended: bool,
}

impl<S: Stream> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            backlog: Vec::new(),
            ended: false,
        }
    }

    /// Adds at least a byte to `input`. Safe to cancel.
    pub async fn receive(&mut self, input: &mut Input, mid_request: bool) -> Result<(), Hangup> {
        input.make_room();
        if !self.backlog.is_empty() {
            input.buffer.extend(std::mem::take(&mut self.backlog));
            return Ok(());
        }
        let read = self.stream.read_buf(&mut input.buffer);
        let received = match mid_request {
            true => timeout(STALL_DEADLINE, read)
                .await
                .map_err(|_| Hangup::HalfRequest)?,
            false => read.await,
        };
        match received {
            Ok(1..) => Ok(()),
            _ if mid_request => Err(Hangup::HalfRequest),
            _ => Err(Hangup::Left),
        }
    }

    pub async fn send(&mut self, mut bytes: &[u8]) -> Result<(), Hangup> {
        while !bytes.is_empty() {
            let mut deadline = None;
            let written = poll_fn(|context| {
                if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, bytes)
                {
                    return Poll::Ready(written.map_err(|_| Hangup::Left));
                }
                if let Poll::Ready(read) = self.poll_backlog(context) {
                    return Poll::Ready(read.map(|()| 0).map_err(|_| Hangup::Left));
                }
                let deadline = deadline.get_or_insert_with(|| Box::pin(sleep(STALL_DEADLINE)));
                deadline
                    .as_mut()
                    .poll(context)
                    .map(|()| Err(Hangup::NotReading))
            });
            bytes = &bytes[written.await?..];
        }
        self.stream.flush().await.map_err(|_| Hangup::Left)
    }

    /// Ready when the backlog has grown by enough to show that the client is really sending.
    fn poll_backlog(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        let goal = (self.backlog.len() + 1).next_multiple_of(BACKLOG_STEP_BYTES);
        while self.backlog.len() < goal {
            if self.ended || goal > BACKLOG_BYTES_MAX {
                return Poll::Pending;
            }
            self.backlog.reserve(4 << 10);
            self.ended = ready!(pin!(self.stream.read_buf(&mut self.backlog)).poll(context))? == 0;
        }
        Poll::Ready(Ok(()))
    }
}
