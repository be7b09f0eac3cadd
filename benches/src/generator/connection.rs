//! One socket, its buffers, and the requests that await a reply on it.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{self, Ipv4Addr};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::SILENCE_MAX;
use super::data::Values;
use super::script::Request;
use crate::protocol::{Addressee, Codec, Verdict};

const READ_BYTES_MIN: usize = 16 << 10;

pub struct Connection {
    stream: TcpStream,
    /// From the request `oldest_id` on. One that was answered out of turn leaves a gap.
    awaited: VecDeque<Option<(Request, Instant)>>,
    oldest_id: u64,
    in_flight: usize,
    output: Vec<u8>,
    sent_bytes: usize,
    /// Only the first `received_bytes` are input; the rest is room for the next read.
    input: Vec<u8>,
    received_bytes: usize,
    closed: bool,
}

impl Connection {
    pub fn open<C: Codec>(port: u16, token: usize, registry: &Registry) -> Result<Self> {
        let mut stream = net::TcpStream::connect((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot connect to 127.0.0.1:{port}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SILENCE_MAX))?;
        C::greet(&mut stream).with_context(|| format!("no handshake on 127.0.0.1:{port}"))?;
        stream.set_nonblocking(true)?;

        let mut stream = TcpStream::from_std(stream);
        let interest = Interest::READABLE | Interest::WRITABLE;
        registry.register(&mut stream, Token(token), interest)?;
        Ok(Self {
            stream,
            awaited: VecDeque::new(),
            oldest_id: 0,
            in_flight: 0,
            output: Vec::new(),
            sent_bytes: 0,
            input: Vec::new(),
            received_bytes: 0,
            closed: false,
        })
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn queue(&mut self, codec: &impl Codec, values: &Values, request: Request, now: Instant) {
        let Request { op, key } = request;
        let id = self.oldest_id + self.awaited.len() as u64;
        codec.encode(id, op, &key.text(), values.of(key), &mut self.output);
        self.awaited.push_back(Some((request, now)));
        self.in_flight += 1;
    }

    /// Writes what the socket will take. The next event brings us back for the rest.
    pub fn send(&mut self) -> Result<()> {
        while self.sent_bytes < self.output.len() {
            match self.stream.write(&self.output[self.sent_bytes..]) {
                Ok(bytes) => self.sent_bytes += bytes,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("sending to the server"),
            }
        }
        // A deep pipeline may never empty the buffer, so it is trimmed when half is spent.
        if self.sent_bytes * 2 >= self.output.len() {
            self.output.drain(..self.sent_bytes);
            self.sent_bytes = 0;
        }
        Ok(())
    }

    /// Reads all that has arrived. `closed` says that nothing more will.
    pub fn receive(&mut self, closed: bool) -> Result<()> {
        self.closed = closed;
        loop {
            if self.input.len() - self.received_bytes < READ_BYTES_MIN {
                self.input.resize(self.input.len() * 2 + READ_BYTES_MIN, 0);
            }
            match self.stream.read(&mut self.input[self.received_bytes..]) {
                Ok(bytes) => self.received_bytes += bytes,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error).context("receiving from the server"),
            }
            // A short read emptied the socket; asking again would only cost a system call.
            if self.received_bytes < self.input.len() {
                return Ok(());
            }
        }
    }

    /// Checks the replies received so far, and records how long each complete one took.
    pub fn check<C: Codec>(
        &mut self,
        codec: &C,
        values: &Values,
        latency_nanos: &mut Histogram<u64>,
    ) -> Result<()> {
        let now = Instant::now();
        let mut rest = &self.input[..self.received_bytes];
        while !rest.is_empty() {
            let id = match C::addressee(rest) {
                Addressee::Oldest => self.oldest_id,
                Addressee::Id(id) => id,
                Addressee::NotYetKnown => break,
            };
            let place = id.wrapping_sub(self.oldest_id) as usize;
            let Some(&Some((request, sent))) = self.awaited.get(place) else {
                bail!("a reply to no request: {}", excerpt(rest));
            };
            match codec.check(id, request.op, values.of(request.key), rest) {
                Verdict::Right { bytes } => rest = &rest[bytes..],
                Verdict::Incomplete => break,
                Verdict::Wrong => return Err(wrong_reply(request, rest)),
            }
            self.awaited[place] = None;
            self.in_flight -= 1;
            while let Some(None) = self.awaited.front() {
                self.awaited.pop_front();
                self.oldest_id += 1;
            }
            latency_nanos.record((now - sent).as_nanos() as u64)?;
        }
        ensure!(!self.closed, "the server closed the connection");

        let unchecked = self.received_bytes - rest.len()..self.received_bytes;
        self.received_bytes = unchecked.len();
        self.input.copy_within(unchecked, 0);
        Ok(())
    }
}

#[cold]
fn wrong_reply(Request { op, key }: Request, reply: &[u8]) -> anyhow::Error {
    let (key, reply) = (excerpt(&key.text()), excerpt(reply));
    anyhow!("wrong reply to {op:?} of {key}: {reply}")
}

fn excerpt(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(120)].escape_ascii())
}
