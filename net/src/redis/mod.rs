//! Redis's protocol, for strings: RESP2 and RESP3, transactions, and publish and subscribe.
//!
//! Each command becomes some ops and a plan for its reply. A batch of commands is
//! executed together, and the plans are then followed in order.

mod batch;
mod commands;
pub mod decode;
mod frame;
mod inline;
mod lcs;
mod reply;
mod sentinel;
mod session;
mod subscriptions;
mod transaction;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;

use larder_engine::Map;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::batch::Batch;
use self::commands::Alone;
use self::decode::{Decoder, Request, Stop};
use self::frame::Frame;
use self::sentinel::Sentinel;
use self::session::{Client, Session};
use crate::connection::{BATCH_REQUESTS_MAX, Connection, Hangup, Input, Stream};
use crate::listener::Service;
use crate::member::Member;
use crate::names::Placement;
use crate::nifi::Cache;

pub const DATABASES: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct RedisOptions {
    /// The map behind a database, where that is not `redis-N`.
    pub databases: BTreeMap<usize, String>,
    /// Only to tell clients that ask.
    pub in_memory: bool,
}

impl RedisOptions {
    pub fn map_name(&self, database: usize) -> String {
        self.databases
            .get(&database)
            .cloned()
            .unwrap_or_else(|| format!("redis-{database}"))
    }
}

pub struct Redis {
    member: Member,
    databases: Vec<Map>,
    in_memory: bool,
    started: Instant,
    last_client_id: AtomicU64,
    clients: Mutex<BTreeMap<u64, Client>>,
    sentinel: Sentinel,
}

impl Service for Redis {
    fn name(&self) -> &'static str {
        "redis"
    }

    async fn keep_house(&self) -> Infallible {
        self.sentinel.watch(&self.member).await
    }

    async fn serve(&self, stream: impl Stream, client: SocketAddr) -> Hangup {
        let mut conversation = Conversation {
            connection: Connection::new(stream, self.member.clone()),
            session: Session::new(self, client),
        };
        let Err(reason) = conversation.run().await;
        reason
    }
}

impl Redis {
    pub fn new(member: &Member, options: &RedisOptions) -> Result<Self, larder_engine::Error> {
        let databases = (0..DATABASES).map(|number| {
            // All members must cut a map alike, whichever of their ports are open.
            let name = options.map_name(number);
            let placement = match [Cache::Map, Cache::Set].map(Cache::name).contains(&&*name) {
                true => Placement::Spread,
                false => Placement::Whole,
            };
            member.map(&name, placement)
        });
        Ok(Self {
            member: member.clone(),
            databases: databases.collect::<Result<_, _>>()?,
            in_memory: options.in_memory,
            started: Instant::now(),
            last_client_id: 0.into(),
            clients: Mutex::default(),
            sentinel: Sentinel::default(),
        })
    }
}

struct Conversation<'r, S> {
    /// Dropped first, so that a client that sees the connection close is no longer subscribed.
    session: Session<'r>,
    connection: Connection<S>,
}

/// What ended a batch.
enum Ending {
    Full,
    Alone(Alone),
    Inline(Vec<Vec<u8>>),
    Stopped(Stop),
}

impl<S: Stream> Conversation<'_, S> {
    async fn run(&mut self) -> Result<Infallible, Hangup> {
        let options = self.connection.member.options();
        let mut decoder = Decoder::new(options.value_bytes_max, options.request_bytes_max());
        let mut input = Input::default();
        loop {
            let mid_request = !input.unserved().is_empty();
            let receive = self.connection.receive(&mut input, mid_request);
            match self.session.subscriptions.mailbox() {
                None => receive.await?,
                Some(mailbox) => tokio::select! {
                    biased;
                    received = receive => received?,
                    () = mailbox.arrival() => {}
                },
            }
            let mut unserved = input.unserved();
            while self.serve_batch(&mut decoder, &mut unserved).await? {}
            input.consume(input.unserved().len() - unserved.len());
            self.deliver_messages().await?;
            self.connection.send().await?;
        }
    }

    /// Serves some of `input`, and says whether it may hold more.
    async fn serve_batch(
        &mut self,
        decoder: &mut Decoder,
        input: &mut &[u8],
    ) -> Result<bool, Hangup> {
        let (mut batch, mut arguments) = (Batch::expecting(input.len()), Vec::new());
        // A subscriber hears each message before the reply to any later command.
        let mut requests_max = BATCH_REQUESTS_MAX;
        if self.session.subscriptions.count() > 0 {
            Box::pin(self.deliver_messages()).await?;
            requests_max = 1;
        }
        let ending = loop {
            match decoder.next(input, &mut arguments) {
                Ok(Request::Array) => match batch.add(&mut self.session, &arguments) {
                    Some(alone) => break Ending::Alone(alone),
                    None if batch.len() == requests_max => break Ending::Full,
                    None => {}
                },
                Ok(Request::Inline(words)) => break Ending::Inline(words),
                Err(stop) => break Ending::Stopped(stop),
            }
        };
        batch.run(&mut self.connection).await?;
        match ending {
            Ending::Full => {}
            Ending::Alone(alone) => Box::pin(self.serve_alone(alone, &arguments[1..])).await?,
            Ending::Inline(words) => {
                Box::pin(self.serve_inline(words, input, requests_max)).await?;
            }
            Ending::Stopped(Stop::Incomplete) => return Ok(false),
            Ending::Stopped(Stop::Malformed(problem)) => {
                self.reply(Frame::Error(
                    format!("ERR Protocol error: {problem}").into(),
                ));
                self.connection.send().await?;
                return Err(Hangup::Malformed(format!("protocol error: {problem}")));
            }
        }
        if self.connection.is_output_full() {
            self.connection.send().await?;
        }
        Ok(!input.is_empty())
    }

    /// Serves a line and those that follow it as one batch, since each batch may be a round trip
    /// to another member.
    async fn serve_inline(
        &mut self,
        first: Vec<Vec<u8>>,
        input: &mut &[u8],
        requests_max: usize,
    ) -> Result<(), Hangup> {
        let mut rest = *input;
        let mut lines = vec![(first, rest)];
        while lines.len() < requests_max
            && !rest.starts_with(b"*")
            && let Ok(Request::Inline(words)) = decode::next_line(&mut rest)
        {
            lines.push((words, rest));
        }

        let mut batch = Batch::expecting(0);
        for (words, rest) in &lines {
            *input = rest;
            let arguments: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
            if arguments.first().is_some_and(|first| is_http(first)) {
                return Err(Hangup::Malformed(
                    "it spoke HTTP; use the admin port for that".into(),
                ));
            }
            if let Some(alone) = batch.add(&mut self.session, &arguments) {
                batch.run(&mut self.connection).await?;
                return self.serve_alone(alone, &arguments[1..]).await;
            }
        }
        batch.run(&mut self.connection).await
    }

    async fn serve_alone(&mut self, command: Alone, arguments: &[&[u8]]) -> Result<(), Hangup> {
        match command {
            Alone::Exec => self.exec().await?,
            Alone::Watch => self.watch(arguments).await,
            Alone::Keys => self.keys(arguments[0]).await,
            Alone::Subscribe(by) => self.subscribe(by, arguments),
            Alone::Unsubscribe(by) => self.unsubscribe(by, arguments).await?,
            Alone::Reset => {
                self.session.reset();
                self.reply(Frame::Simple("RESET"));
            }
            Alone::Quit => {
                self.reply(Frame::OK);
                return self.connection.send().await.and(Err(Hangup::Left));
            }
        }
        Ok(())
    }

    /// A page at a time, so that other clients are not held up.
    async fn keys(&mut self, pattern: &[u8]) {
        let (mut cursor, mut count, mut bulks) = (Some(Default::default()), 0, Vec::new());
        if let Err(error) = commands::check_pattern(pattern) {
            return self.reply(Frame::Error(error));
        }
        loop {
            let keys = match self
                .connection
                .next_keys(self.session.map(), &mut cursor)
                .await
            {
                Ok(Some(keys)) => keys,
                Ok(None) => break,
                Err(refusal) => return self.reply(Frame::Error(refusal.into())),
            };
            for key in keys
                .iter()
                .filter(|key| crate::glob::selects_key(pattern, key))
            {
                frame::put_bulk(&mut bulks, key);
                count += 1;
            }
        }
        frame::put_header(&mut self.connection.output, b'*', count);
        self.connection.output.append(&mut bulks);
    }

    fn reply(&mut self, frame: Frame) {
        frame.encode(&mut self.connection.output, self.session.version);
    }
}

/// A web page can make a browser post any lines to a local port.
fn is_http(first_word: &[u8]) -> bool {
    [&b"post"[..], b"host:"]
        .iter()
        .any(|word| first_word.eq_ignore_ascii_case(word))
}
