//! The control link: heartbeats, Raft and proposals.
//!
//! Each member dials one to every other, and asks on it. Only an answer counts as hearing a peer,
//! so a path that works one way is no path.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::select_ok;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::contacts::HEARTBEAT_INTERVAL;
use super::hello::{greet_member, out_of_turn};
use super::message::{Refusal, Request, Response, Welcome};
use super::shared::Shared;
use super::state::Mark;
use super::{LinkReader, LinkWriter, MemberId, proposal};

/// Room for a table of the most partitions, or a batch of edits to it.
pub const FRAME_BYTES_MAX: usize = 8 << 20;
const CALLS_MAX: usize = 64;
/// After this many heartbeats without an answer, a new connection is the better bet.
const UNANSWERED_MAX: u32 = 8;
const IDLE_TIME_MAX: Duration = Duration::from_secs(3);

/// A heartbeat has nobody waiting for its response.
type Call = (Request, Option<oneshot::Sender<Response>>);

/// This member's control link to one peer.
#[derive(Default)]
pub struct Line {
    calls: Mutex<Option<mpsc::Sender<Call>>>,
    /// Where the peer last answered.
    pub reached_at: Mutex<Option<String>>,
    /// Where it has lately been met. That is not where the table says, if it has moved.
    pub hint: Mutex<Option<String>>,
    /// Why it is down.
    pub trouble: Mutex<Option<String>>,
    /// A fresh member answers in the peer's place.
    pub is_wiped: AtomicBool,
    /// How far the peer last said that this member had come.
    pub remembered: Mutex<Option<Mark>>,
}

impl Line {
    /// Declined, too, if the link is down or breaks.
    pub async fn call(&self, request: Request) -> Response {
        let (respond, response) = oneshot::channel();
        if let Some(calls) = &*self.calls.lock() {
            _ = calls.try_send((request, Some(respond)));
        } else {
            return Response::Declined;
        }
        response.await.unwrap_or(Response::Declined)
    }
}

/// Until the peer is forgotten.
pub async fn keep_dialling(shared: Arc<Shared>, peer: MemberId, line: Arc<Line>) {
    while !shared.table().has_forgotten(peer) {
        let Err(error) = converse(&shared, peer, &line).await;
        if line.calls.lock().take().is_some() {
            tracing::debug!(%peer, %error, "lost a control link");
        }
        let refusal = error.get_ref().and_then(|it| it.downcast_ref());
        (line.is_wiped).store(matches!(refusal, Some(Refusal::Unfounded)), Relaxed);
        *line.trouble.lock() = Some(error.to_string());
        sleep(HEARTBEAT_INTERVAL).await;
    }
}

async fn converse(
    shared: &Arc<Shared>,
    peer: MemberId,
    line: &Line,
) -> io::Result<std::convert::Infallible> {
    let listed = shared.table().address(peer).map(String::from);
    let mut addresses = Vec::from_iter(line.hint.lock().clone().into_iter().chain(listed));
    addresses.dedup();
    if addresses.is_empty() {
        return Err(io::Error::new(
            ErrorKind::NotFound,
            "its address is unknown",
        ));
    }
    let greetings = addresses.into_iter().map(|address| {
        Box::pin(async move {
            let greeted = greet_member(shared, &address, peer, None).await?;
            io::Result::Ok((address, greeted))
        })
    });
    let ((address, greeted), _) = select_ok(greetings).await?;
    let (Welcome::Control(remembered), mut reader, mut writer) = greeted else {
        return Err(out_of_turn());
    };
    *line.reached_at.lock() = Some(address);
    let (calls, mut queue) = mpsc::channel(CALLS_MAX);
    *line.calls.lock() = Some(calls.clone());
    *line.trouble.lock() = None;
    *line.remembered.lock() = Some(remembered);

    let waiting = Mutex::new(BTreeMap::<u64, oneshot::Sender<Response>>::new());
    let unanswered = AtomicU32::new(0);
    let reading = async {
        loop {
            let (number, response) = reader.receive().await?;
            if let Response::Heartbeat {
                report,
                newer_table,
            } = response
            {
                unanswered.store(0, Relaxed);
                shared.hear(peer, report, newer_table);
            } else if let Some(caller) = waiting.lock().remove(&number) {
                _ = caller.send(response);
            }
        }
    };
    let beating = async {
        // Counted, not timed, so that a pause of this member does not look like the peer's.
        while unanswered.fetch_add(1, Relaxed) < UNANSWERED_MAX {
            let table = shared.table();
            if table.has_forgotten(peer) {
                break;
            }
            let table_version = table.version;
            _ = calls.try_send((Request::Heartbeat { table_version }, None));
            waiting.lock().retain(|_, caller| !caller.is_closed());
            sleep(HEARTBEAT_INTERVAL).await;
        }
        Err(io::Error::new(ErrorKind::TimedOut, "it does not answer"))
    };
    let writing = async {
        let mut number = 0_u64;
        loop {
            let (request, caller) = queue.recv().await.expect("the heartbeats hold a sender");
            number += 1;
            waiting.lock().extend(caller.map(|it| (number, it)));
            writer.send(&(number, request)).await?;
        }
    };
    tokio::select! {
        biased;
        ended = reading => ended,
        ended = beating => ended,
        ended = writing => ended,
    }
}

/// Answers a peer's link until it breaks or falls silent.
pub async fn serve(
    shared: &Arc<Shared>,
    mut reader: LinkReader,
    mut writer: LinkWriter,
) -> io::Result<()> {
    reader.allow(FRAME_BYTES_MAX);
    let is_alive = AtomicBool::new(true);
    let answering = async {
        let mut slow = FuturesUnordered::new();
        let mut stopping = std::pin::pin!(shared.stopping.cancelled().fuse());
        loop {
            let answer: (u64, Response) = tokio::select! {
                biased;
                Some(answer) = slow.next() => answer,
                // Unasked, so that the peer need not wait for its next heartbeat to learn of it.
                () = &mut stopping => {
                    (0, respond(shared, Request::Heartbeat { table_version: u64::MAX }).await)
                }
                received = reader.receive() => {
                    is_alive.store(true, Relaxed);
                    match received? {
                        (number, request @ Request::Heartbeat { .. }) => {
                            (number, respond(shared, request).await)
                        }
                        (number, _) if slow.len() >= CALLS_MAX => (number, Response::Declined),
                        (number, request) => {
                            slow.push(async move { (number, respond(shared, request).await) });
                            continue;
                        }
                    }
                }
            };
            writer.send(&answer).await?;
        }
    };
    let watching = async {
        while is_alive.swap(false, Relaxed) {
            sleep(IDLE_TIME_MAX).await;
        }
        Err(io::Error::new(ErrorKind::TimedOut, "it fell silent"))
    };
    tokio::select! {
        biased;
        ended = answering => ended,
        ended = watching => ended,
    }
}

async fn respond(shared: &Arc<Shared>, request: Request) -> Response {
    match request {
        Request::Heartbeat { table_version } => Response::Heartbeat {
            report: shared.own_report(),
            newer_table: Some(shared.table()).filter(|table| table.version > table_version),
        },
        Request::Propose(command) => {
            let committed = proposal::commit(shared, command, false).await;
            committed.map_or(Response::Declined, |table_version| Response::Committed {
                table_version,
            })
        }
        Request::Raft(request) => match shared.raft.get() {
            Some(raft) => raft.respond(shared, request).await,
            None => Response::Declined,
        },
    }
}
