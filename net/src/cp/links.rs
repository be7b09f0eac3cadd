//! The group's own links, so that its load never queues ahead of a heartbeat or a failover.
//!
//! Each member dials one to every other and asks on it. They send nothing to stay alive: the
//! control link says whether a peer is there.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::replica::is_sound;
use super::round::Batch;
use super::running::Running;
use crate::cluster::{Cluster, Keeper, Link, MemberId, Purpose, RaftRequest, Response};
use crate::encode;

const REDIAL_INTERVAL: Duration = Duration::from_millis(50);
const MESSAGES_MAX: usize = 64;
/// A follower that has accepted an append this lately keeps up with the group.
const RESPONSIVE_WITHIN: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The response repeats the number.
    Raft(u64, RaftRequest),
    /// For the leader's next round. It has no response.
    Batch(Batch),
}

#[derive(Default)]
pub struct Links {
    lines: Mutex<BTreeMap<MemberId, Line>>,
    /// The links that peers have dialled. Cancelling one ends it.
    served: Mutex<BTreeMap<MemberId, CancellationToken>>,
    /// A leader without a majority must fall silent, or the few that it reaches would refuse to
    /// vote for a member that has one.
    pub is_muted: AtomicBool,
}

/// A link that this member has dialled.
struct Line {
    messages: mpsc::Sender<Message>,
    last_number: u64,
    callers: BTreeMap<u64, oneshot::Sender<Response>>,
    accepted_at: Option<Instant>,
    /// Dropping the line ends the link.
    _end: tokio_util::sync::DropGuard,
}

impl Links {
    pub async fn call(&self, peer: MemberId, request: RaftRequest, limit: Duration) -> Response {
        let (respond, response) = oneshot::channel();
        if !self.is_muted.load(Relaxed)
            && let Some(line) = self.lines.lock().get_mut(&peer)
        {
            line.last_number += 1;
            let message = Message::Raft(line.last_number, request);
            if line.messages.try_send(message).is_ok() {
                line.callers.insert(line.last_number, respond);
            } else {
                return Response::Declined;
            }
        } else {
            return Response::Declined;
        }
        let responded = timeout(limit, response).await;
        if responded.is_err() {
            self.hang_up(peer);
        }
        (responded.ok().and_then(Result::ok)).unwrap_or(Response::Declined)
    }

    pub fn send(&self, peer: MemberId, batch: Batch) {
        if let Some(line) = self.lines.lock().get(&peer) {
            _ = line.messages.try_send(Message::Batch(batch));
        }
    }

    pub fn reaches(&self, peer: MemberId) -> bool {
        self.lines.lock().contains_key(&peer)
    }

    pub fn is_responsive(&self, peer: MemberId) -> bool {
        let accepted_at = self.lines.lock().get(&peer).and_then(|it| it.accepted_at);
        accepted_at.is_some_and(|at| at.elapsed() < RESPONSIVE_WITHIN)
    }

    /// It is dialled again.
    pub fn hang_up(&self, peer: MemberId) {
        self.lines.lock().remove(&peer);
    }

    /// Ends the links of the peers that are not `heard`, and of those that are not `seated`.
    pub fn prune(&self, heard: impl Fn(MemberId) -> bool, seated: impl Fn(MemberId) -> bool) {
        self.lines.lock().retain(|&peer, line| {
            line.callers.retain(|_, caller| !caller.is_closed());
            heard(peer)
        });
        let mut served = self.served.lock();
        (served.extract_if(.., |&peer, _| !seated(peer))).for_each(|(_, end)| end.cancel());
    }

    fn hear(&self, peer: MemberId, number: u64, response: Response) {
        if let Some(line) = self.lines.lock().get_mut(&peer) {
            if matches!(response, Response::Accepted) {
                line.accepted_at = Some(Instant::now());
            }
            if let Some(caller) = line.callers.remove(&number) {
                _ = caller.send(response);
            }
        }
    }
}

impl Running {
    /// Keeps a link to every other member, from when this one has a cluster.
    pub async fn keep_links(self: Arc<Self>, cluster: Cluster) {
        let (mut table, mut linked) = (cluster.table(), BTreeSet::from([self.replica.me]));
        loop {
            for &peer in table.members.keys().filter(|&&peer| linked.insert(peer)) {
                (self.replica.shared).spawn(self.clone().keep_link(cluster.clone(), peer));
            }
            table = cluster.table_after(table.version).await;
        }
    }

    /// Answers a peer's link until it breaks, or the peer dials another.
    pub async fn serve(&self, link: Link) {
        let (peer, end) = (link.peer, CancellationToken::new());
        if let Some(older) = self.replica.links.served.lock().insert(peer, end.clone()) {
            older.cancel();
        }
        if let Some(Err(error)) = end.run_until_cancelled(self.answer(link)).await {
            tracing::debug!(%peer, %error, "a link for the objects ended");
        }
    }

    async fn keep_link(self: Arc<Self>, cluster: Cluster, peer: MemberId) {
        while cluster.table().members.contains_key(&peer) {
            if cluster.contacts().hears(peer)
                && let Ok(link) = cluster.dial(peer, Purpose::Objects).await
            {
                let (end, incarnation) = (CancellationToken::new(), link.peer_incarnation);
                // A peer that lost its power may be back before it is missed.
                let is_replaced = async {
                    let mut table = cluster.table();
                    while (table.members.get(&peer)).is_some_and(|it| it.incarnation <= incarnation)
                    {
                        table = cluster.table_after(table.version).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = end.cancelled() => {}
                    _ = self.ask(link, end.clone()) => {}
                    () = is_replaced => {}
                }
                self.replica.links.hang_up(peer);
            }
            sleep(REDIAL_INTERVAL).await;
        }
    }

    async fn ask(&self, mut link: Link, end: CancellationToken) -> io::Result<Infallible> {
        let (links, peer) = (&self.replica.links, link.peer);
        let (messages, mut queue) = mpsc::channel(MESSAGES_MAX);
        let line = Line {
            messages,
            last_number: 0,
            callers: BTreeMap::new(),
            accepted_at: None,
            _end: end.drop_guard(),
        };
        links.lines.lock().insert(peer, line);
        self.replica.shared.outbox_changed.notify_one();
        let reading = async {
            loop {
                let (number, response) = link.reader.receive().await?;
                links.hear(peer, number, response);
            }
        };
        let writing = async {
            while let Some(message) = queue.recv().await {
                link.writer.feed(encode(&message).into()).await?;
                if queue.is_empty() {
                    link.writer.flush().await?;
                }
            }
            Err(ErrorKind::ConnectionAborted.into())
        };
        tokio::select! {
            biased;
            ended = reading => ended,
            ended = writing => ended,
        }
    }

    async fn answer(&self, mut link: Link) -> io::Result<Infallible> {
        let mut responding = FuturesUnordered::new();
        loop {
            let response: (u64, Response) = tokio::select! {
                biased;
                Some(response) = responding.next() => response,
                message = link.reader.receive() => match message? {
                    Message::Batch(batch) if batch.id.member == link.peer => {
                        self.take_batch(batch);
                        continue;
                    }
                    Message::Batch(_) => return Err(ErrorKind::InvalidData.into()),
                    Message::Raft(number, request) => {
                        if responding.len() < MESSAGES_MAX && is_sound(&request) {
                            let last = self.replica.last_entry();
                            let response = self.group.respond(request, last);
                            responding.push(async move { (number, response.await) });
                            continue;
                        }
                        (number, Response::Declined)
                    }
                }
            };
            link.writer.send(&response).await?;
        }
    }
}
