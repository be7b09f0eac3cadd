//! One direction of a connection: the bytes on their way, and who waits for them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::ReadBuf;
use tokio::time::sleep;

use crate::cluster::time::now;

#[derive(Default)]
pub struct Flow {
    /// In order, each with the time when it arrives. An empty one is the end of the stream.
    packets: VecDeque<(Duration, Bytes)>,
    bytes: usize,
    is_finished: bool,
    is_reset: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Flow {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn poll_room(&mut self, capacity: usize, waker: &Waker) -> Poll<io::Result<usize>> {
        if self.is_reset || self.is_finished {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if self.bytes >= capacity {
            self.writer = Some(waker.clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(capacity - self.bytes))
    }

    pub fn send(&mut self, bytes: &[u8], due: Duration) {
        let due = self.packets.back().map_or(due, |last| due.max(last.0));
        self.bytes += bytes.len();
        self.packets.push_back((due, Bytes::copy_from_slice(bytes)));
        if self.packets.len() == 1 {
            self.wake_reader_when_due();
        }
    }

    pub fn finish(&mut self) {
        if !std::mem::replace(&mut self.is_finished, true) {
            self.send(&[], now());
        }
    }

    pub fn reset(&mut self) {
        (self.is_reset, self.bytes) = (true, 0);
        self.packets.clear();
        self.reader.take().into_iter().for_each(Waker::wake);
        self.wake_writer();
    }

    /// Lets what has been held up `since` then arrive from `retry` on.
    pub fn release(&mut self, since: Duration, retry: Duration) {
        for (due, _) in self.packets.iter_mut().filter(|(due, _)| *due > since) {
            *due = retry.max(*due);
        }
        self.wake_reader_when_due();
    }

    pub fn poll_receive(
        &mut self,
        cut_since: Option<Duration>,
        waker: &Waker,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.is_reset {
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        let (arrived_until, bytes_before) = (cut_since.unwrap_or_else(now), self.bytes);
        while let Some((due, packet)) = self.packets.front_mut()
            && *due <= arrived_until
        {
            let taken = packet.len().min(into.remaining());
            if taken == 0 {
                self.wake_writer();
                return Poll::Ready(Ok(()));
            }
            into.put_slice(&packet[..taken]);
            packet.advance(taken);
            self.bytes -= taken;
            if packet.is_empty() {
                self.packets.pop_front();
            }
        }
        if self.bytes < bytes_before {
            self.wake_writer();
            return Poll::Ready(Ok(()));
        }
        self.reader = Some(waker.clone());
        if cut_since.is_none() {
            self.wake_reader_when_due();
        }
        Poll::Pending
    }

    pub fn wake_writer(&mut self) {
        self.writer.take().into_iter().for_each(Waker::wake);
    }

    fn wake_reader_when_due(&self) {
        if let (Some((due, _)), Some(reader)) = (self.packets.front(), &self.reader) {
            // One poll sets madsim's timer, which outlives the future.
            let timer = pin!(sleep(due.saturating_sub(now())));
            let _ = timer.poll(&mut Context::from_waker(reader));
        }
    }
}
