//! Serving the calls of other members.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, TryFutureExt};
use larder_engine::Map;
use parking_lot::MutexGuard;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::calling::Try;
use super::encode;
use super::relaying::Relay;
use crate::cluster::{Link, LinkNumber, MemberId};
use crate::forwarding::{Call, Request, Response, decode_ops, encode_outcomes};
use crate::member::state::State;
use crate::member::{Member, OwedReply};
use crate::names::MapName;
use crate::op::{Fetched, Op, Outcome, Outcomes, Refusal};
use crate::replication::Breach;

/// How long a call waits here for its partition to open, before its caller is asked to think again.
const HOLD_MAX: Duration = Duration::from_secs(1);
/// The most of large values that one link copies for its answers at once, or one value.
const LARGE_BYTES_MAX: usize = 16 << 20;
/// The most answers that are gathered before any is sent.
const ANSWERS_PER_TURN: usize = 256;

/// A call's head, while its ops are on their way.
struct Head {
    number: u64,
    call: Call,
    maps: Vec<(u16, Map)>,
}

struct Finished<'a> {
    response: Response,
    outcomes: Option<Bytes>,
    _room: Option<SemaphorePermit<'a>>,
    _owed: OwedReply,
}

impl Member {
    /// The primary's end of a link.
    pub(super) async fn answer_calls(&self, link: Link) -> Result<Infallible, Breach> {
        let (caller, number) = (link.peer, link.number);
        self.forget_watches(caller, number)?;
        let ended = tokio::select! {
            biased;
            ended = self.take_calls(link) => ended,
            () = self.until_replaced(caller, number) => Err(Breach::Replaced),
            () = self.until_forgotten(caller) => Err(Breach::Silent),
        };
        self.forget_watches(caller, number).and(ended)
    }

    /// Carries out a call, and waits until its outcomes are safe.
    pub(super) async fn serve_call(&self, call: &Call, ops: &[Op<'_>]) -> Try {
        let (mut outcomes, mut held_since) = (Outcomes::default(), None);
        loop {
            let progress = self.0.progress.notified();
            self.execute_here(ops, &mut outcomes, Some(call)).await;
            if !outcomes.list.is_empty() {
                break;
            }
            let partition = call.ticket.partition;
            // A stop waits for the calls that are held, and their callers would only bring more.
            if !self.is_serving()
                || held_since.get_or_insert_with(Instant::now).elapsed() > HOLD_MAX
                || !self.with_replication(|it| it.may_lead(partition, call.epoch))
            {
                return Try::NotServed;
            }
            progress.await;
        }
        match self.until_safe(&mut outcomes.needs).await {
            Ok(()) => Try::Served(outcomes),
            Err(_) => Try::Unsettled,
        }
    }

    async fn take_calls(&self, mut link: Link) -> Result<Infallible, Breach> {
        let room = Semaphore::new(LARGE_BYTES_MAX);
        let (mut head, mut running) = (None, FuturesUnordered::new());
        let mut relay = Relay::new(self);
        loop {
            tokio::select! {
                biased;
                Some(finished) = running.next() => {
                    let mut batch = vec![finished?];
                    let ready = std::iter::from_fn(|| running.next().now_or_never().flatten());
                    for finished in ready.take(ANSWERS_PER_TURN) {
                        batch.push(finished?);
                    }
                    for Finished { response, outcomes, .. } in &batch {
                        link.writer.feed(encode(response)).await?;
                        if let Some(frame) = outcomes {
                            link.writer.feed(Bytes::clone(frame)).await?;
                        }
                    }
                    relay.feed(&mut link.writer).await?;
                    link.writer.flush().await?;
                }
                frame = link.reader.next().err_into::<Breach>() => {
                    let mut next = Some(frame?);
                    while let Some(frame) = next {
                        match head.take() {
                            Some(head) => running.push(self.answer(head, frame, &room)),
                            None => head = self.take_request(&frame, &mut link, &mut relay).await?,
                        }
                        next = link.reader.next_buffered()?;
                    }
                }
                () = relay.mailbox.arrival() => {
                    relay.feed(&mut link.writer).await?;
                    link.writer.flush().await?;
                }
            }
        }
    }

    async fn take_request(
        &self,
        frame: &[u8],
        link: &mut Link,
        relay: &mut Relay<'_>,
    ) -> Result<Option<Head>, Breach> {
        match postcard::from_bytes(frame)? {
            Request::Call {
                number,
                ticket,
                epoch,
                maps,
            } => {
                let call = Call {
                    caller: link.peer,
                    link: Some(link.number),
                    ticket,
                    epoch,
                };
                let state = &mut *self.0.state.lock();
                let maps = maps.iter().map(|(it, name)| Ok((*it, open(state, name)?)));
                let maps = maps.collect::<Result<_, Breach>>()?;
                return Ok(Some(Head { number, call, maps }));
            }
            Request::Release(name, key) => {
                let state = &mut *self.0.state.lock();
                let key = open(state, &name)?.key(&key);
                state.watches.release(&key, Some(link.peer));
            }
            Request::Listen {
                number,
                map: (theirs, name),
                in_values,
            } => {
                let map = open(&mut self.0.state.lock(), &name)?;
                relay.listen(map, theirs, in_values);
                // What was made for the old interest goes first.
                relay.feed(&mut link.writer).await?;
                link.writer
                    .feed(encode(&Response::Listening(number)))
                    .await?;
                link.writer.flush().await?;
            }
            Request::Ping => {
                link.writer.feed(encode(&Response::Pong)).await?;
                link.writer.flush().await?;
            }
        }
        Ok(None)
    }

    async fn answer<'a>(
        &self,
        head: Head,
        body: Bytes,
        room: &'a Semaphore,
    ) -> Result<Finished<'a>, Breach> {
        let (Head { number, call, maps }, owed) = (head, self.owe_reply());
        let ops = decode_ops(&body, call.ticket.partition, &maps)?;
        let mut held_room = None;
        let (response, outcomes) = match self.serve_call(&call, &ops).await {
            Try::Served(mut outcomes) => {
                if let bytes @ 1.. = large_bytes(&outcomes).min(LARGE_BYTES_MAX) {
                    held_room = room.acquire_many(bytes as u32).await.ok();
                    self.copy_large_values(&mut outcomes).await;
                }
                let frame = encode_outcomes(&outcomes, outcomes.list.len());
                let frame = frame.expect("nothing is pinned any more");
                let bytes = frame.len() as u64;
                (Response::Served { number, bytes }, Some(frame.into()))
            }
            Try::NotServed => (Response::NotServed(number), None),
            Try::Unsettled => (Response::Unsettled(number), None),
        };
        Ok(Finished {
            response,
            outcomes,
            _room: held_room,
            _owed: owed,
        })
    }

    async fn copy_large_values(&self, outcomes: &mut Outcomes) {
        for place in 0..outcomes.list.len() {
            let Outcome::Key(report) = &mut outcomes.list[place] else {
                continue;
            };
            let is_large = |value: &mut Fetched| matches!(value, Fetched::Large(_));
            let Some(Fetched::Large(large)) = report.value.take_if(is_large) else {
                continue;
            };
            let mut report = std::mem::take(report);
            let bytes = outcomes.copies().len() + large.len();
            let loaded =
                match Refusal::check_size("a reply", bytes, self.options().request_bytes_max()) {
                    Ok(()) => self.load(large).await.map_err(Refusal::from),
                    Err(refusal) => Err(refusal),
                };
            outcomes.list[place] = match loaded {
                Ok(bytes) => {
                    report.value = Some(outcomes.copy(&bytes));
                    Outcome::Key(report)
                }
                // A refusal would say that nothing was changed.
                Err(_) if report.applied => Outcome::Refused(Refusal::Unknown.into()),
                Err(refusal) => Outcome::Refused(refusal.into()),
            };
        }
    }

    /// A caller that loses power never closes its link, and nothing is sent on it unasked.
    async fn until_replaced(&self, caller: MemberId, link: LinkNumber) {
        while self.lock_for(caller, link).is_ok() {
            self.peers().rerouted.notified().await;
        }
    }

    /// Watches end with the link that brought them.
    fn forget_watches(&self, caller: MemberId, link: LinkNumber) -> Result<(), Breach> {
        self.lock_for(caller, link)?.watches.release_all(caller);
        Ok(())
    }

    /// Fails if the caller has made a later link.
    fn lock_for(
        &self,
        caller: MemberId,
        link: LinkNumber,
    ) -> Result<MutexGuard<'_, State>, Breach> {
        let mut state = self.0.state.lock();
        let shared = state.shared.as_mut().expect("the member is in a cluster");
        let is_latest = shared.receipts.note_link(caller, link);
        is_latest.then_some(state).ok_or(Breach::Replaced)
    }
}

fn large_bytes(outcomes: &Outcomes) -> usize {
    let sizes = outcomes.list.iter().map(|outcome| match outcome.fetched() {
        Some(Fetched::Large(large)) => large.len(),
        _ => 0,
    });
    sizes.sum()
}

fn open(state: &mut State, map: &MapName) -> Result<Map, Breach> {
    Breach::open_map(&mut state.names, &mut state.store, &map.name, map.placement)
}
