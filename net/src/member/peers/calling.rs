//! Making calls: sending one until its fate is known, and keeping the link that it goes by.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use larder_engine::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Peers, encode};
use crate::cluster::{Epoch, Link, LinkReader, LinkWriter, MemberId};
use crate::forwarding::{
    Answer, Call, Outlet, Request, Response, Ticket, decode_outcomes, maps_of,
};
use crate::member::Member;
use crate::member::waiting::SAFETY_DEADLINE;
use crate::op::{Demand, Op, Outcomes, Refusal, units};
use crate::replication::{Breach, patience};

/// A link may be dropped in silence, as firewalls do, so a quiet one is asked for a sign of life.
const PING_INTERVAL: Duration = Duration::from_secs(1);

/// What one try at a call came to.
pub(super) enum Try {
    Served(Outcomes),
    NotServed,
    /// It may or may not have been carried out.
    Unsettled,
}

/// Hands its slot back when dropped.
struct HeldTicket<'a>(Ticket, &'a Peers);

/// When a link last brought a frame, and the size of the one that is on its way.
type LastHeard = Mutex<(Instant, u64)>;

impl Member {
    /// The outcomes of the first ops, or of all. Returns `None` if none was carried out, and
    /// there is no way to their primary at the moment.
    pub(super) async fn forward(
        &self,
        partition: u16,
        ops: &[Op<'_>],
        began: Instant,
    ) -> Option<Outcomes> {
        let (peers, writes) = (self.peers(), Demand::of(ops) != Demand::Nothing);
        let mut held = HeldTicket(peers.calls.lock().ticket(partition, writes), peers);
        let (ticket, mut body) = (&mut held.0, None);
        loop {
            let rerouted = peers.rerouted.notified();
            let (primary, epoch) = {
                let row = &peers.cluster.table().partitions[usize::from(partition)];
                (row.primary, row.epoch)
            };
            let tried = match primary {
                Some(primary) if primary == peers.me => {
                    let call = Call {
                        caller: primary,
                        link: None,
                        ticket: *ticket,
                        epoch,
                    };
                    self.serve_call(&call, ops).await
                }
                Some(primary) => {
                    let body = body.get_or_insert_with(|| encode(&ops)).clone();
                    self.call(primary, *ticket, epoch, ops, body, began).await
                }
                None => Try::NotServed,
            };
            match tried {
                Try::Served(outcomes) => return Some(outcomes),
                Try::Unsettled if writes => {
                    tracing::debug!(partition, "a call's answer was lost");
                    ticket.is_resend = true;
                }
                _ if ticket.is_resend => {}
                _ => return None,
            }
            if let Some(refusal) = self.reason_to_give_up(began) {
                return Some(unknown(ops, refusal));
            }
            rerouted.await;
        }
    }

    async fn call(
        &self,
        primary: MemberId,
        ticket: Ticket,
        epoch: Epoch,
        ops: &[Op<'_>],
        body: Bytes,
        began: Instant,
    ) -> Try {
        let peers = self.peers();
        let maps = {
            let (numbers, names) = (maps_of(ops).into_iter(), &self.0.state.lock().names);
            numbers.map(|it| (it, names.of(it).clone())).collect()
        };
        let mut answer = match peers.calls.lock().outlets.get_mut(&primary) {
            Some(outlet) => outlet.call(ticket, epoch, maps, body),
            None => return Try::NotServed,
        };
        let is_hopeless = || {
            let row = &peers.cluster.table().partitions[usize::from(ticket.partition)];
            row.epoch != epoch || peers.is_cut_off() || began.elapsed() > SAFETY_DEADLINE
        };
        let answer = loop {
            tokio::select! {
                biased;
                answer = &mut answer => break answer,
                () = peers.rerouted.notified() => if is_hopeless() { return Try::Unsettled },
            }
        };
        match answer {
            Ok(Answer::Served(frame)) => {
                decode_outcomes(&frame, ops).map_or(Try::Unsettled, Try::Served)
            }
            Ok(Answer::NotServed) => Try::NotServed,
            Ok(Answer::Unsettled | Answer::Listening) | Err(_) => Try::Unsettled,
        }
    }

    pub(in crate::member) fn release_at(&self, keeper: MemberId, key: &Key) {
        let map = self.0.state.lock().names.of(key.map_number()).clone();
        // A keeper whose link has broken has released it already.
        if let Some(outlet) = self.peers().calls.lock().outlets.get_mut(&keeper) {
            outlet.send(&Request::Release(map, key.bytes().into()));
        }
    }

    /// The caller's end of a link.
    pub(super) async fn make_calls(&self, mut link: Link) -> Result<Infallible, Breach> {
        let (peers, peer, queued) = (self.peers(), link.peer, Arc::new(Notify::new()));
        let outlet = Outlet::new(queued.clone());
        peers.calls.lock().outlets.insert(peer, outlet);
        peers.rerouted.notify_waiters();
        let heard = Mutex::new((Instant::now(), 0));
        let listening = async {
            self.tell_all_interest(peer).await;
            std::future::pending().await
        };
        let ended = tokio::select! {
            biased;
            ended = self.send_requests(peer, &mut link.writer, &queued) => ended,
            ended = self.receive_responses(peer, &mut link.reader, &heard) => ended,
            ended = self.tend_calls(peer, &heard) => ended,
            ended = listening => ended,
        };
        peers.calls.lock().outlets.remove(&peer);
        self.note_missed_events();
        ended
    }

    async fn send_requests(
        &self,
        peer: MemberId,
        writer: &mut LinkWriter,
        queued: &Notify,
    ) -> Result<Infallible, Breach> {
        loop {
            queued.notified().await;
            // Lets the requests that have already arrived share a packet.
            crate::connection::let_others_go_first().await;
            for frame in self.with_outlet(peer, Outlet::take_frames) {
                writer.feed(frame).await?;
            }
            writer.flush().await?;
        }
    }

    async fn receive_responses(
        &self,
        peer: MemberId,
        reader: &mut LinkReader,
        heard: &LastHeard,
    ) -> Result<Infallible, Breach> {
        loop {
            let response = postcard::from_bytes(&reader.next().await?)?;
            *heard.lock() = (Instant::now(), 0);
            let (number, answer) = match response {
                Response::Served { number, bytes } => {
                    heard.lock().1 = bytes;
                    (number, Answer::Served(reader.next().await?))
                }
                Response::NotServed(number) => (number, Answer::NotServed),
                Response::Unsettled(number) => (number, Answer::Unsettled),
                Response::Listening(number) => (number, Answer::Listening),
                Response::Event(relayed) => {
                    self.take_relayed(relayed);
                    continue;
                }
                Response::Pong => continue,
            };
            self.with_outlet(peer, |outlet| outlet.answer(number, answer));
        }
    }

    async fn tend_calls(&self, peer: MemberId, heard: &LastHeard) -> Result<Infallible, Breach> {
        loop {
            self.with_outlet(peer, |outlet| outlet.send(&Request::Ping));
            let asked_at = Instant::now();
            loop {
                tokio::time::sleep(PING_INTERVAL).await;
                let (heard_at, coming_bytes) = *heard.lock();
                if heard_at >= asked_at {
                    break;
                }
                let going_bytes = self.with_outlet(peer, |outlet| outlet.waiting_bytes);
                if asked_at.elapsed() >= patience(going_bytes.saturating_add(coming_bytes)) {
                    return Err(Breach::Silent);
                }
            }
        }
    }

    fn with_outlet<T>(&self, peer: MemberId, work: impl FnOnce(&mut Outlet) -> T) -> T {
        let mut calls = self.peers().calls.lock();
        work(calls.outlets.get_mut(&peer).expect("its link is up"))
    }
}

impl Drop for HeldTicket<'_> {
    fn drop(&mut self) {
        self.1.calls.lock().hand_back(self.0);
    }
}

/// For a call that may have been carried out. Of its reads, that makes no difference.
fn unknown(ops: &[Op], refusal: Refusal) -> Outcomes {
    tracing::debug!("gave up on a call that may have been carried out");
    let mut outcomes = Outcomes::default();
    for unit in units(ops) {
        match Demand::of(unit) {
            _ if planted!(CallUnknownARefusal) => outcomes.refuse(unit.len(), refusal.clone()),
            Demand::Nothing => outcomes.refuse(unit.len(), refusal.clone()),
            _ => outcomes.refuse(unit.len(), Refusal::Unknown),
        }
    }
    outcomes
}
