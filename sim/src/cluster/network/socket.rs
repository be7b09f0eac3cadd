//! One end of a connection.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::{End, Network};
use crate::cluster::time::{millis, now};

pub struct Socket {
    network: Network,
    /// `None` if it was reset before it was accepted.
    connection: Option<u64>,
    side: usize,
    /// madsim's own, which keeps the port taken.
    held: Option<TcpStream>,
}

impl Socket {
    pub(super) fn new(network: Network, connection: Option<u64>, side: usize) -> Self {
        Self {
            network,
            connection,
            side,
            held: None,
        }
    }

    pub(super) fn holding(mut self, stream: TcpStream) -> Self {
        self.held = Some(stream);
        self
    }

    fn number(&self) -> io::Result<u64> {
        Ok(self.connection.ok_or(ErrorKind::ConnectionReset)?)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let state = &mut *self.network.0.lock();
        let connection = state.connections.get_mut(&self.number()?);
        let connection = connection.ok_or(ErrorKind::ConnectionReset)?;
        let cut_since = state.cuts.get(&connection.route(1 - self.side)).copied();
        connection.flows[1 - self.side].poll_receive(cut_since, context.waker(), into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (state, side) = (&mut *self.network.0.lock(), self.side);
        let connection = state.connections.get_mut(&self.number()?);
        // A process that has crashed runs on until it next waits.
        let connection = connection.filter(|it| it.ends[side] == End::Open);
        let connection = connection.ok_or(ErrorKind::BrokenPipe)?;
        if bytes.is_empty() {
            return Poll::Ready(Ok(0));
        }
        connection.reset_if_unheard(side, state.cuts.keys(), &state.dark);
        let (weather, random) = (&state.weather, &mut state.random);
        let room = connection.flows[side].poll_room(weather.buffer_bytes, context.waker());
        if room.is_pending() {
            state.tally.note("a writer waited for room");
        }
        let bytes = &bytes[..bytes.len().min(ready!(room)?)];
        *state
            .sent_bytes
            .entry(connection.machines[side])
            .or_default() += bytes.len() as u64;

        let mut due = now() + Duration::from_micros(random.within(weather.latency_micros.clone()));
        if weather.loss_odds.is_some_and(|odds| random.one_in(odds)) {
            state.tally.note("a packet was lost");
            due += millis(200 << random.below(3));
        }
        let (first, second) = bytes.split_at(1 + random.below(bytes.len()));
        if state.doomed.remove(&connection.machines[side]) {
            state.tally.note("a connection broke in mid-frame");
            connection.flows[side].send(first, due);
            connection.flows.iter_mut().for_each(|flow| flow.finish());
        } else if !second.is_empty() && weather.split_odds.is_some_and(|odds| random.one_in(odds)) {
            state.tally.note("a frame was split");
            connection.flows[side].send(first, due);
            connection.flows[side].send(second, due + millis(2));
        } else {
            connection.flows[side].send(bytes, due);
        }
        connection.reset_if_unheard(side, state.cuts.keys(), &state.dark);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.network.0.lock();
        if let Some(connection) = state.connections.get_mut(&self.number()?)
            && connection.ends[self.side] == End::Open
        {
            connection.flows[self.side].finish();
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut state = self.network.0.lock();
        if let Some(number) = self.connection
            && let Some(connection) = state.connections.get_mut(&number)
        {
            connection.end(self.side, End::Closed);
            if !connection.ends.contains(&End::Open) {
                state.connections.remove(&number);
            }
        }
    }
}
