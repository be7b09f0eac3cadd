//! A closed loop of callers on one counter or one lock, with every reply checked.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use crate::generator::{Measurement, SILENCE_MAX};
use crate::protocol::{CpCall, CpCodec, CpReply};
use crate::usage::{self, Usage};

const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Crowd {
    /// After a lock comes its unlock, and the two count as one.
    pub call: CpCall,
    /// They are dealt out to the members.
    pub connections: usize,
    pub depth: usize,
}

struct Caller {
    codec: CpCodec,
    stream: TcpStream,
    input: Vec<u8>,
    output: Vec<u8>,
    /// A call's id is when it was sent, in nanoseconds from the start.
    last_id: u64,
}

struct Run {
    start: Instant,
    length: Duration,
    in_flight: usize,
    /// The numbers or the fences, as they came.
    results: Vec<i64>,
    latency_nanos: Histogram<u64>,
}

impl Crowd {
    pub fn run(self, ports: &[u16], pids: &[u32], length: Duration) -> Result<Measurement> {
        let (mut poll, mut callers) = (Poll::new()?, Vec::new());
        for (index, &port) in ports.iter().cycle().take(self.connections).enumerate() {
            let (codec, stream) = CpCodec::connect(port)?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            (poll.registry()).register(&mut stream, Token(index), Interest::READABLE)?;
            callers.push(Caller {
                codec,
                stream,
                input: Vec::new(),
                output: Vec::new(),
                last_id: 0,
            });
        }
        let (server_before, cpu_before) = (Usage::of_all(pids)?, usage::own_cpu());
        let mut run = Run {
            start: Instant::now(),
            length,
            in_flight: 0,
            results: Vec::new(),
            latency_nanos: Histogram::new(3)?,
        };
        for caller in &mut callers {
            (0..self.depth).for_each(|_| run.queue(caller, self.call, Duration::ZERO));
            caller.send()?;
        }
        run.drive(&mut poll, &mut callers)?;
        let (elapsed, generator_cpu) = (run.start.elapsed(), usage::own_cpu() - cpu_before);
        self.check(run.results)?;
        Ok(Measurement {
            replies: run.latency_nanos.len(),
            latency_nanos: run.latency_nanos,
            server: Some(Usage::of_all(pids)?.since(server_before)),
            elapsed,
            generator_cpu,
        })
    }

    fn check(self, mut results: Vec<i64>) -> Result<()> {
        if self.call == CpCall::Increment {
            results.sort_unstable();
            let is_unbroken = results.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            ensure!(is_unbroken, "a number was skipped, or given twice");
        }
        let only_rise = results.first() > Some(&0) && results.is_sorted_by(|a, b| a < b);
        ensure!(only_rise, "a fence did not rise");
        Ok(())
    }
}

impl Run {
    fn drive(&mut self, poll: &mut Poll, callers: &mut [Caller]) -> Result<()> {
        let (mut events, mut buffer) = (Events::with_capacity(callers.len()), vec![0; READ_BYTES]);
        while self.in_flight > 0 {
            match poll.poll(&mut events, Some(SILENCE_MAX)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!events.is_empty(), "no reply for {SILENCE_MAX:?}");
            for event in &events {
                let caller = &mut callers[event.token().0];
                caller.receive(&mut buffer)?;
                let (mut input, now) = (std::mem::take(&mut caller.input), self.start.elapsed());
                let mut rest = &input[..];
                while let Some(reply) = CpCodec::decode(&mut rest)? {
                    self.hear(caller, &reply, now)?;
                }
                input.drain(..input.len() - rest.len());
                caller.input = input;
                caller.send()?;
            }
        }
        Ok(())
    }

    fn hear(&mut self, caller: &mut Caller, reply: &CpReply, now: Duration) -> Result<()> {
        self.in_flight -= 1;
        if reply.call == CpCall::Unlock {
            ensure!(reply.result == 0, "a lock was acquired twice over");
        } else {
            self.results.push(reply.result);
            (self.latency_nanos).record((now.as_nanos() as u64).saturating_sub(reply.id))?;
        }
        match reply.call {
            CpCall::Lock => self.queue(caller, CpCall::Unlock, now),
            _ if now >= self.length => {}
            CpCall::Unlock => self.queue(caller, CpCall::Lock, now),
            CpCall::Increment => self.queue(caller, CpCall::Increment, now),
        }
        Ok(())
    }

    fn queue(&mut self, caller: &mut Caller, call: CpCall, now: Duration) {
        caller.last_id = (now.as_nanos() as u64).max(caller.last_id + 1);
        caller
            .codec
            .encode(call, caller.last_id, &mut caller.output);
        self.in_flight += 1;
    }
}

impl Caller {
    /// All that is in flight fits the socket's buffer.
    fn send(&mut self) -> Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }

    /// And all the replies to it fit `buffer`.
    fn receive(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            read => {
                let bytes = read?;
                ensure!(bytes > 0, "the member closed the connection");
                self.input.extend_from_slice(&buffer[..bytes]);
            }
        }
        Ok(())
    }
}
