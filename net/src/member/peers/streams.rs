//! Moving parcels and replies over a stream, at each of its ends.

use std::convert::Infallible;
use std::sync::Arc;

use larder_engine::{Error, Span, Value};
use tokio::sync::Notify;

use super::encode;
use crate::cluster::{Link, LinkNumber, LinkReader, LinkWriter, MemberId};
use crate::member::{Member, off_thread};
use crate::replication::message::{Label, Order, Reply, Round};
use crate::replication::{Arrival, Breach};

impl Member {
    /// The primary's end.
    pub(super) async fn lead_stream(&self, mut link: Link) -> Result<Infallible, Breach> {
        let (peer, queued) = (link.peer, Arc::new(Notify::new()));
        self.replicate(|replication, context| {
            replication.open_stream(peer, link.peer_incarnation, queued.clone(), context);
        });
        let ended = tokio::select! {
            biased;
            ended = self.send_parcels(peer, &mut link.writer, &queued) => ended,
            ended = self.receive_replies(peer, &mut link.reader) => ended,
            ended = self.tend_stream(peer) => ended,
        };
        self.replicate(|replication, context| replication.close_stream(peer, context));
        ended
    }

    /// The copy's end.
    pub(super) async fn follow_stream(&self, mut link: Link) -> Result<Infallible, Breach> {
        let (peer, number, applied) = (link.peer, link.number, Notify::new());
        self.replicate(|replication, context| replication.open_source(peer, number, context))?;
        tokio::select! {
            biased;
            ended = self.receive_parcels(peer, number, &mut link.reader, &applied) => ended,
            ended = self.send_replies(peer, number, &mut link.writer, &applied) => ended,
            () = self.until_forgotten(peer) => Err(Breach::Silent),
        }
    }

    async fn send_parcels(
        &self,
        peer: MemberId,
        writer: &mut LinkWriter,
        queued: &Notify,
    ) -> Result<Infallible, Breach> {
        loop {
            let now = self.0.options.clock.steady();
            let (next, cold) = self.with_replication(|replication| {
                (
                    replication.next_parcel(peer, now),
                    replication.take_cold_records(peer),
                )
            });
            for (round, spans) in cold {
                self.spawn(self.clone().warm_records(round, spans));
            }
            let Some((label, parcel)) = next else {
                writer.flush().await?;
                queued.notified().await;
                // Lets the requests that have already arrived share a parcel.
                crate::connection::let_others_go_first().await;
                continue;
            };
            writer.feed(encode(&label)).await?;
            writer.feed(parcel.orders.into()).await?;
            for value in parcel.attachments {
                writer.feed(self.load(value).await?).await?;
            }
        }
    }

    async fn warm_records(self, round: Round, spans: Vec<Span>) {
        off_thread(move || spans.iter().for_each(Span::touch)).await;
        self.replicate(|replication, context| replication.note_warm(round, context));
    }

    async fn receive_replies(
        &self,
        peer: MemberId,
        reader: &mut LinkReader,
    ) -> Result<Infallible, Breach> {
        loop {
            let replies: Vec<Reply> = postcard::from_bytes(&reader.next().await?)?;
            self.replicate(|replication, context| {
                replication.take_replies(peer, replies, context)
            })?;
            self.0.progress.notify_waiters();
        }
    }

    async fn tend_stream(&self, peer: MemberId) -> Result<Infallible, Breach> {
        let rate = self.0.options.repair_bytes_per_second;
        loop {
            self.peers().rerouted.notified().await;
            let now = self.0.options.clock.steady();
            self.with_replication(|replication| replication.tend_stream(peer, now, rate))?;
        }
    }

    async fn receive_parcels(
        &self,
        peer: MemberId,
        link: LinkNumber,
        reader: &mut LinkReader,
        applied: &Notify,
    ) -> Result<Infallible, Breach> {
        loop {
            let label: Label = postcard::from_bytes(&reader.next().await?)?;
            let orders = reader.next().await?;
            let mut attachments = Vec::new();
            for _ in 0..label.attachments {
                attachments.push(Value::from(reader.next().await?));
            }
            let arrival = Arrival {
                label,
                orders: Order::decode_all(&orders)?,
                attachments,
            };
            loop {
                let progress = self.0.progress.notified();
                let taken = self.replicate(|replication, context| {
                    replication.take_parcel(peer, link, &arrival, context)
                });
                match taken {
                    Err(Breach::Store(Error::Busy | Error::Full(_))) => {}
                    other => break other?,
                }
                self.0.chore_wanted.notify_one();
                progress.await;
            }
            applied.notify_one();
        }
    }

    async fn send_replies(
        &self,
        peer: MemberId,
        link: LinkNumber,
        writer: &mut LinkWriter,
        applied: &Notify,
    ) -> Result<Infallible, Breach> {
        loop {
            let progress = self.0.progress.notified();
            let replies = self
                .replicate(|replication, context| replication.next_replies(peer, link, context))?;
            if !replies.is_empty() {
                writer.feed(encode(&replies)).await?;
                writer.flush().await?;
            }
            tokio::select! {
                biased;
                () = progress => {}
                () = applied.notified() => {}
            }
        }
    }
}
