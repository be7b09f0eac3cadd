//! Calls on a whole map. Each runs as a task of its own, a page at a time, so that it holds up
//! neither other clients nor the other calls of its own.

mod listing;
mod removal;
mod selection;

use std::collections::VecDeque;
use std::sync::Arc;

use larder_engine::Map;
use serde_bytes::ByteBuf;
use tokio::sync::Semaphore;

use super::catalog::Caller;
use super::fault::{Code, Fault};
use super::wire::{Method, Request};
use crate::connection::Hangup;
use crate::mailbox::{Mail, Mailbox};
use crate::op::Op;

const FLUSH: Method = 0x010A;
const ADD_INDEX: Method = 0x0129;
const SIZE: Method = 0x012A;
const IS_EMPTY: Method = 0x012B;

/// Each may gather a large reply.
const RUNNING_MAX: usize = 8;
const QUEUED_BYTES_MAX: usize = 64 << 20;
/// What a task takes besides its request.
const ERRAND_OVERHEAD_BYTES: usize = 4 << 10;

/// Those of one connection.
pub struct Errands {
    replies: Arc<Mailbox<Reply>>,
    turns: Arc<Semaphore>,
    room: Arc<Semaphore>,
}

/// A whole message, which is safe to send.
pub struct Reply {
    pub head: Vec<u8>,
    /// The rest, if that is shared with others.
    pub blob: Option<Arc<ByteBuf>>,
}

impl Mail for Reply {
    const WAITING_BYTES_MAX: usize = 512 << 20;

    fn bytes(&self) -> usize {
        self.head.len() + self.blob.as_ref().map_or(0, |blob| blob.len())
    }
}

pub fn is_errand(method: Method) -> bool {
    matches!(method, FLUSH | ADD_INDEX | SIZE | IS_EMPTY)
        || listing::serves(method)
        || removal::serves(method)
}

impl Errands {
    pub fn new(replies: Arc<Mailbox<Reply>>) -> Self {
        Self {
            replies,
            turns: Semaphore::new(RUNNING_MAX).into(),
            room: Semaphore::new(QUEUED_BYTES_MAX).into(),
        }
    }

    /// No other connection of this member has the same.
    pub fn id(&self) -> u64 {
        self.replies.id
    }

    pub fn start(&self, request: &Request, map: Map, mut caller: Caller) -> Result<(), Fault> {
        let bytes = (request.bytes.len() + ERRAND_OVERHEAD_BYTES).min(QUEUED_BYTES_MAX);
        let Ok(room) = self.room.clone().try_acquire_many_owned(bytes as u32) else {
            let message =
                "too many of this client's calls on whole maps are waiting; make fewer at once";
            return Err(Fault::new(Code::Overload, message));
        };
        let (replies, turns) = (self.replies.clone(), self.turns.clone());
        let message = request.bytes.to_vec();
        // One that has begun is finished, so that no map is left half cleared and nobody told.
        tokio::spawn(async move {
            let Ok(_turn) = turns.acquire().await else {
                return;
            };
            let (request, mut out) = (Request::new(&message), Vec::new());
            if let Err(fault) = serve(&request, map, &mut caller, &mut out).await {
                request.call.fail(&mut out, &fault);
            }
            replies.deliver(Reply {
                head: out,
                blob: None,
            });
            drop(room);
        });
        Ok(())
    }

    /// For whatever else is answered later.
    pub fn replies(&self) -> Arc<Mailbox<Reply>> {
        self.replies.clone()
    }

    pub fn take_replies(&self) -> Result<VecDeque<Reply>, Hangup> {
        self.replies.take().map_err(|_| Hangup::NotReading)
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.turns.close();
    }
}

async fn serve(
    request: &Request<'_>,
    map: Map,
    caller: &mut Caller,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    let (call, mut fields) = (request.call, request.fields.clone());
    let _name: &str = fields.read()?;
    match call.method {
        // Every write is stored before its reply, and every query reads the whole map.
        FLUSH | ADD_INDEX => call.reply(out, ()),
        SIZE | IS_EMPTY => {
            let size = caller.run(&[Op::Count(map)]).await?[0].number()?;
            match call.method {
                SIZE => call.reply(out, size.try_into().unwrap_or(i32::MAX)),
                _ => call.reply(out, size == 0),
            }
        }
        method if removal::serves(method) => {
            removal::serve(method, fields, map, caller)
                .await
                .map_err(Fault::in_part)?;
            call.reply(out, ());
        }
        _ => listing::serve(request, fields, map, caller, out).await?,
    }
    Ok(())
}

fn parts_of(map: Map) -> impl Iterator<Item = Map> {
    (0..map.partitions()).map(move |partition| map.only(partition))
}
