//! What every protocol needs of a connection: input, a member to ask, and replies that are held
//! until they are safe. [`Connection::send`] is the only way out, so none can leave early.

mod input;
mod wire;

use std::future::poll_fn;
use std::task::Poll;

use bytes::Bytes;
use larder_engine::{Cursor, LargeValue, Map, Position};
use tokio::io::{AsyncRead, AsyncWrite};

pub use input::Input;

use self::wire::{STALL_DEADLINE, Wire};
use crate::member::{Member, OwedReply, Unknown};
use crate::op::{Fetched, KeyPage, Op, Outcome, Outcomes, Refusal};

/// How many pipelined requests share one hold of the member's lock.
pub const BATCH_REQUESTS_MAX: usize = 64;
/// A connection with a long pipeline lets the others in after this many batches.
const BATCHES_PER_TURN: u32 = 16;
/// Replies are sent once there are this many, even if more requests wait.
const OUTPUT_BYTES_MAX: usize = 256 << 10;
const PAGE_KEYS: usize = 1024;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    /// The ordinary way.
    #[error("the client left")]
    Left,
    #[error("it sent half a request, and then left or was silent for {} s", STALL_DEADLINE.as_secs())]
    HalfRequest,
    #[error("it has stopped taking what is sent to it; read replies and messages as they come")]
    NotReading,
    #[error("it has sent nothing for {0} s")]
    Silent(u64),
    /// This member is cut off, and the client knows of others.
    #[error("it was sent to another member")]
    SentElsewhere,
    #[error("{0}")]
    Malformed(String),
    /// In a protocol that has no way to say so.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Unknown(#[from] Unknown),
}

pub struct Connection<S> {
    wire: Wire<S>,
    pub member: Member,
    /// Of the last ops executed.
    pub outcomes: Outcomes,
    /// Replies that have yet to be sent.
    pub output: Vec<u8>,
    owed_reply: Option<OwedReply>,
    batches: u32,
}

impl<S: Stream> Connection<S> {
    pub fn new(stream: S, member: Member) -> Self {
        let (outcomes, output) = Default::default();
        Self {
            wire: Wire::new(stream),
            member,
            outcomes,
            output,
            owed_reply: None,
            batches: 0,
        }
    }

    /// Waits for more input. Safe to cancel.
    pub async fn receive(&mut self, input: &mut Input, mid_request: bool) -> Result<(), Hangup> {
        self.outcomes.clear();
        self.wire.receive(input, mid_request).await
    }

    pub async fn execute(&mut self, ops: &[Op<'_>]) {
        if self.owed_reply.is_none() {
            self.owed_reply = Some(self.member.owe_reply());
            self.batches = 0;
        }
        self.batches += 1;
        if self.batches.is_multiple_of(BATCHES_PER_TURN) {
            tokio::task::yield_now().await;
        }
        self.member.execute(ops, &mut self.outcomes).await;
    }

    /// The next page of a walk through a whole map, until `cursor` is `None`.
    pub async fn next_keys(
        &mut self,
        map: Map,
        cursor: &mut Option<Cursor>,
    ) -> Result<Option<Vec<Vec<u8>>>, Refusal> {
        let Some(from) = *cursor else { return Ok(None) };
        self.execute(&[Op::Scan {
            map,
            cursor: from,
            limit: PAGE_KEYS,
            values: false,
        }])
        .await;
        self.outcomes.list[0].keys()?;
        let Some(Outcome::Keys(KeyPage { keys, next, .. })) = self.outcomes.list.pop() else {
            unreachable!("the scan was not refused")
        };
        *cursor = next;
        if next.is_some() {
            tokio::task::yield_now().await;
        }
        Ok(Some(keys))
    }

    /// Adds the value that an op fetched to the output, after what `frame` writes for its length.
    /// A value that is absent, or cannot be read, adds nothing.
    #[inline]
    pub async fn put_value(
        &mut self,
        op: usize,
        frame: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<Result<bool, Refusal>, Hangup> {
        let large = match self.outcomes.list[op].report().map(|report| &report.value) {
            Ok(Some(Fetched::Copied(range))) => {
                frame(&mut self.output, range.len());
                self.output.extend_from_slice(self.outcomes.copied(range));
                return Ok(Ok(true));
            }
            Ok(Some(Fetched::Large(large))) => large.clone(),
            Ok(None) => return Ok(Ok(false)),
            Err(refusal) => return Ok(Err(refusal)),
        };
        Box::pin(self.put_large(large, frame)).await
    }

    async fn put_large(
        &mut self,
        large: LargeValue,
        frame: impl Fn(&mut Vec<u8>, usize),
    ) -> Result<Result<bool, Refusal>, Hangup> {
        let bytes = match self.member.load(large).await {
            Ok(bytes) => bytes,
            Err(error) => return Ok(Err(error.into())),
        };
        frame(&mut self.output, bytes.len());
        if self.output.len() + bytes.len() <= OUTPUT_BYTES_MAX {
            self.output.extend_from_slice(&bytes);
        } else {
            self.send_output().await?;
            self.wire.send(&bytes).await?;
        }
        Ok(Ok(true))
    }

    /// The bytes that an op fetched.
    pub async fn value(&mut self, op: usize) -> Result<Option<Bytes>, Refusal> {
        self.member.fetched(&self.outcomes, op).await
    }

    /// Holds the output until the log is safe this far too.
    pub fn hold_until(&mut self, observed: Position) {
        self.outcomes.needs.log = self.outcomes.needs.log.max(observed);
    }

    #[inline]
    pub fn is_output_full(&self) -> bool {
        self.output.len() >= OUTPUT_BYTES_MAX
    }

    /// Sends the output, once everything that it reports is safe.
    pub async fn send(&mut self) -> Result<(), Hangup> {
        let_others_go_first().await;
        self.send_output().await?;
        self.owed_reply = None;
        Ok(())
    }

    /// The same, when more of the replies are still to come.
    pub async fn send_output(&mut self) -> Result<(), Hangup> {
        if !self.output.is_empty() {
            self.member.until_safe(&mut self.outcomes.needs).await?;
            self.wire.send(&self.output).await?;
            self.output.clear();
            self.output.shrink_to(2 * OUTPUT_BYTES_MAX);
        }
        Ok(())
    }
}

/// Goes to the back of the queue without polling the system, as tokio's own yield would. Serving
/// all ready requests and then sending all replies keeps each kind of work in the cache.
pub(crate) async fn let_others_go_first() {
    let mut waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
