//! The protocols of Apache NiFi's map and set cache services.
//!
//! They have no error replies, so a request that cannot be served ends its connection. That
//! fails the client's call at once, and its next call connects again.

pub mod decode;
mod whole_map;

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::BufMut;
use larder_engine::{Error, Map, Revision};

use self::decode::{Decoder, Request, Stop};
use crate::connection::{BATCH_REQUESTS_MAX, Connection, Hangup, Input, Stream};
use crate::listener::Service;
use crate::member::Member;
use crate::names::Placement;
use crate::op::{Action, Condition, Op};

const ACCEPTED: u8 = 0x14;
const COUNTER_OFFER: u8 = 0x15;
const REFUSED: u8 = 0xff;
const NO_REVISION: i64 = -1;

/// NiFi's two kinds of cache. Nothing in the handshake tells them apart, so each has its port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    Map,
    /// A map whose values are empty.
    Set,
}

impl Cache {
    /// Of the protocol, and of the map behind it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "nifi",
            Self::Set => "nifi-set",
        }
    }

    fn version_max(self) -> i32 {
        match self {
            Self::Map => 3,
            Self::Set => 1,
        }
    }
}

pub struct Nifi {
    member: Member,
    cache: Cache,
    map: Map,
}

/// What the reply to an op holds.
#[derive(Debug, Clone, Copy)]
enum Reply {
    Applied,
    Found,
    /// Absent and empty look alike.
    Value,
    RevisionAndValue,
}

impl Service for Nifi {
    fn name(&self) -> &'static str {
        self.cache.name()
    }

    async fn serve(&self, stream: impl Stream, _: SocketAddr) -> Hangup {
        let mut connection = Connection::new(stream, self.member.clone());
        let Err(reason) = self.converse(&mut connection).await;
        if matches!(reason, Hangup::Malformed(_) | Hangup::Refused(_)) {
            // The requests before the bad one are still owed their replies.
            let _ = connection.send().await;
        }
        reason
    }
}

impl Nifi {
    pub fn new(member: &Member, cache: Cache) -> Result<Self, Error> {
        Ok(Self {
            member: member.clone(),
            cache,
            map: member.map(cache.name(), Placement::Spread)?,
        })
    }

    async fn converse<S: Stream>(
        &self,
        connection: &mut Connection<S>,
    ) -> Result<Infallible, Hangup> {
        let mut decoder = Decoder::new(self.cache, self.member.options().value_bytes_max);
        let mut input = Input::default();
        loop {
            let mid_request = decoder.is_mid_request() || !input.unserved().is_empty();
            connection.receive(&mut input, mid_request).await?;
            let mut unserved = input.unserved();
            while self
                .serve_batch(connection, &mut decoder, &mut unserved)
                .await?
            {}
            input.consume(input.unserved().len() - unserved.len());
            connection.send().await?;
        }
    }

    /// Serves some of `input`, and says whether it may hold more.
    async fn serve_batch<S: Stream>(
        &self,
        connection: &mut Connection<S>,
        decoder: &mut Decoder,
        input: &mut &[u8],
    ) -> Result<bool, Hangup> {
        let (mut ops, mut replies) = (Vec::new(), Vec::new());
        let last = loop {
            let next = decoder.next(input);
            let Some((op, reply)) = next
                .as_ref()
                .ok()
                .and_then(|request| self.translate(request))
            else {
                break Some(next);
            };
            ops.push(op);
            replies.push(reply);
            if ops.len() == BATCH_REQUESTS_MAX {
                break None;
            }
        };
        if !ops.is_empty() {
            connection.execute(&ops).await;
        }
        for (op, reply) in replies.into_iter().enumerate() {
            put_reply(connection, op, reply).await?;
        }
        match last {
            Some(Ok(request)) => Box::pin(self.serve_alone(connection, request)).await?,
            Some(Err(Stop::Incomplete)) => return Ok(false),
            Some(Err(Stop::Malformed(problem))) => return Err(Hangup::Malformed(problem)),
            None => {}
        }
        if connection.is_output_full() {
            connection.send().await?;
        }
        Ok(true)
    }

    /// Returns `None` for a request that is not one op.
    #[inline]
    fn translate<'a>(&self, request: &Request<'a>) -> Option<(Op<'a>, Reply)> {
        let (key, action, reply) = match *request {
            Request::Get(key) => (key, Action::Get, Reply::Value),
            Request::Fetch(key) => (key, Action::Get, Reply::RevisionAndValue),
            Request::Contains(key) => (key, Action::Touch, Reply::Found),
            Request::Put(key, value) => {
                (key, Action::put(value, Condition::Always), Reply::Applied)
            }
            Request::PutIfAbsent(key, value) => {
                (key, Action::put(value, Condition::Absent), Reply::Applied)
            }
            Request::GetAndPutIfAbsent(key, value) => (
                key,
                Action::put(value, Condition::Absent).fetching(),
                Reply::Value,
            ),
            // A client that fetched nothing sends no positive revision. Of two such, one must lose.
            Request::Replace(key, revision, value) => {
                let when = match revision {
                    1.. => Condition::Revision(Revision(revision as u64)),
                    _ => Condition::Absent,
                };
                (key, Action::put(value, when), Reply::Applied)
            }
            Request::Remove(key) => (key, Action::delete(), Reply::Applied),
            Request::RemoveAndGet(key) => (key, Action::delete().fetching(), Reply::Value),
            _ => return None,
        };
        Some((Op::Key(self.map.key(key), action), reply))
    }

    async fn serve_alone<S: Stream>(
        &self,
        connection: &mut Connection<S>,
        request: Request<'_>,
    ) -> Result<(), Hangup> {
        match request {
            Request::Proposal(version @ ..1) => {
                let problem = format!("it proposed version {version}; propose 1 or later");
                connection.output.put_u8(REFUSED);
                connection.output.put_u16(problem.len() as u16);
                connection.output.put_slice(problem.as_bytes());
                return Err(Hangup::Malformed(problem));
            }
            Request::Proposal(version) if version > self.cache.version_max() => {
                connection.output.put_u8(COUNTER_OFFER);
                connection.output.put_i32(self.cache.version_max());
            }
            Request::Proposal(_) => connection.output.put_u8(ACCEPTED),
            Request::Close => return connection.send().await.and(Err(Hangup::Left)),
            Request::SubMap => {}
            Request::KeySet => whole_map::key_set(connection, self.map).await?,
            Request::RemoveByPattern { pattern, fetch } => {
                whole_map::remove_by_pattern(connection, self.map, pattern, fetch).await?;
            }
            _ => unreachable!("the request is one op"),
        }
        Ok(())
    }
}

#[inline]
async fn put_reply<S: Stream>(
    connection: &mut Connection<S>,
    op: usize,
    reply: Reply,
) -> Result<(), Hangup> {
    let report = connection.outcomes.list[op].report()?;
    let revision = report
        .found
        .map_or(NO_REVISION, |found| found.revision.0 as i64);
    let frame = move |output: &mut Vec<u8>, len: usize| {
        if let Reply::RevisionAndValue = reply {
            output.put_i64(revision);
        }
        output.put_u32(len as u32);
    };
    match reply {
        Reply::Applied => connection.output.put_u8(report.applied.into()),
        Reply::Found => connection.output.put_u8(report.found.is_some().into()),
        Reply::Value | Reply::RevisionAndValue => {
            if !connection.put_value(op, frame).await?? {
                frame(&mut connection.output, 0);
            }
        }
    }
    Ok(())
}
