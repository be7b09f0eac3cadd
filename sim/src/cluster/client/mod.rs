//! A client of one member, in every protocol. It writes all that it asks and is told into the
//! history, and connects again whenever it must.

mod hazelcast;
mod key_locks;
mod near_cache;
mod nifi;
mod redis;
mod topics;
mod whole_map;
mod words;

use std::fmt::Display;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use self::hazelcast::Call;
pub use self::near_cache::NearCache;
pub use self::topics::Subscriber;
pub use self::whole_map::Listing;
use super::network::Socket;
use super::process::{HAZELCAST_PORT, NIFI_PORT, REDIS_PORT};
use super::request::{Answer, Key, Request, Space, Text};
use super::time::now;
use super::violation::{Invariant, Violation};
use super::world::World;

/// NiFi waits this long, so a member must always answer or hang up sooner.
pub const PATIENCE_MAX: Duration = Duration::from_secs(30);
/// Begins the names of the keys that are locked, which have a history of their own.
pub const LOCKED_KEY: &str = "latch";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// Reaches only `Space::Spread`, and lacks `SetFor`, `Add` and `Append`.
    Nifi,
    Redis,
    /// Reaches only `Space::Grid`, and lacks `Add` and `Append`.
    Hazelcast,
}

pub struct Client {
    world: World,
    member: usize,
    /// Who it is, to Hazelcast.
    id: u64,
    /// By protocol.
    lines: [Option<Line>; 3],
    /// It hangs up if an answer takes longer. Below 30 s, that is no violation.
    pub patience: Duration,
    /// How long it leaves replies untaken after it has sent its requests.
    pub dawdle: Duration,
    /// The longest that it has waited for a member.
    pub longest_wait: Duration,
    /// The latest answer that was a refusal, or unknown.
    pub disappointment: Option<Answer>,
}

/// A connection.
struct Line {
    stream: BufReader<Socket>,
    /// The database that Redis's protocol has selected.
    database: usize,
    /// The revision that NiFi's protocol last fetched.
    revision: i64,
    /// How many Hazelcast's protocol has made.
    calls: i64,
}

/// Why a connection is given up.
enum Trouble {
    Closed,
    /// The member said that it would not do what the next requests rely on.
    Refused(String),
    Violated(Violation),
}

impl From<io::Error> for Trouble {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

impl Protocol {
    pub fn usual_for(key: &Key) -> Self {
        match key.space {
            Space::Grid => Self::Hazelcast,
            _ => Self::Redis,
        }
    }
}

impl Trouble {
    fn mismatch(detail: String) -> Self {
        Self::Violated(Invariant::RepliesMatch.broken(detail))
    }
}

impl Client {
    pub(super) fn new(world: World, member: usize) -> Self {
        let id = world.history().draw_client();
        Self {
            world,
            member,
            id,
            lines: Default::default(),
            patience: PATIENCE_MAX,
            dawdle: Duration::ZERO,
            longest_wait: Duration::ZERO,
            disappointment: None,
        }
    }

    pub fn member(&self) -> usize {
        self.member
    }

    pub async fn get(&mut self, key: &Key) -> Answer {
        self.ask(Protocol::usual_for(key), key, Request::Get).await
    }

    /// The checker takes two writes of one value to a key for one write applied twice.
    pub async fn set(&mut self, key: &Key, value: &str) -> Answer {
        self.ask(Protocol::usual_for(key), key, Request::Set(value.into()))
            .await
    }

    pub async fn delete(&mut self, key: &Key) -> Answer {
        self.ask(Protocol::usual_for(key), key, Request::Delete)
            .await
    }

    /// What NiFi's DetectDuplicate asks. No value means that the identifier is let through.
    pub async fn claim(&mut self, key: &Key, value: &str) -> Answer {
        self.ask(Protocol::Nifi, key, Request::PutIfAbsent(value.into()))
            .await
    }

    pub async fn ask(&mut self, protocol: Protocol, key: &Key, request: Request) -> Answer {
        self.pipeline(protocol, &[(key.clone(), request)])
            .await
            .remove(0)
    }

    pub async fn read_all(&mut self, keys: &[Key]) -> Vec<Answer> {
        let mut answers = Vec::new();
        let runs =
            keys.chunk_by(|one, other| Protocol::usual_for(one) == Protocol::usual_for(other));
        for keys in runs.flat_map(|run| run.chunks(32)) {
            let asks: Vec<_> = keys.iter().map(|key| (key.clone(), Request::Get)).collect();
            answers.extend(self.pipeline(Protocol::usual_for(&keys[0]), &asks).await);
        }
        answers
    }

    /// Reads a key, and replaces its value unless another client has: with NiFi's `fetch` and
    /// `replace`, or Redis's `WATCH`. Not for a pair, whose read would end the watch.
    pub async fn update(&mut self, protocol: Protocol, key: &Key, new: Text) -> Answer {
        if protocol == Protocol::Redis
            && let Err(answer) = self
                .converse(protocol, async |line| line.watch(key).await)
                .await
        {
            return answer;
        }
        match self.ask(protocol, key, Request::Get).await {
            // The revision and the watch would not outlive the connection.
            Answer::Value(read) if self.lines[protocol as usize].is_some() => {
                self.ask(protocol, key, Request::Replace { read, new })
                    .await
            }
            other => {
                self.lines[protocol as usize] = None;
                other
            }
        }
    }

    /// Sends all the requests before it reads any reply.
    pub async fn pipeline(&mut self, protocol: Protocol, asks: &[(Key, Request)]) -> Vec<Answer> {
        let (world, member, dawdle) = (self.world.clone(), self.member, self.dawdle);
        let (mut answers, mut was_sent) = (Vec::new(), false);
        let conversation = async |line: &mut Line| {
            was_sent = true;
            let (mut bytes, mut awaited) = (Vec::new(), Vec::new());
            for (place, (key, request)) in asks.iter().enumerate() {
                let selects = match protocol {
                    Protocol::Nifi => {
                        line.put_nifi(key, request, &mut bytes);
                        false
                    }
                    Protocol::Redis => line.put_redis(key, request, place, &mut bytes),
                    Protocol::Hazelcast => {
                        line.put_call(&Call::of(key, request), &mut bytes);
                        false
                    }
                };
                tell(
                    &world,
                    member,
                    format_args!("asks {protocol:?} {key} {request:?}"),
                );
                awaited.push((
                    selects,
                    world.history().ask(Some(key), request.clone(), now()),
                ));
            }
            line.stream.write_all(&bytes).await?;
            if !dawdle.is_zero() {
                sleep(dawdle).await;
            }
            for (place, (selects, ticket)) in awaited.into_iter().enumerate() {
                let (key, request) = &asks[place];
                let answer = match protocol {
                    Protocol::Nifi => line.take_nifi(request).await?,
                    Protocol::Redis => line.take_redis(key, request, place, selects).await?,
                    Protocol::Hazelcast => {
                        line.take_hazelcast(request, asks.len() - 1 - place).await?
                    }
                };
                tell(&world, member, format_args!("is told {key} {answer:?}"));
                world.history().answer(ticket, answer.clone(), now());
                world.audit(key, request, &answer);
                answers.push(answer);
            }
            Ok(())
        };
        if let Err(answer) = self.converse(protocol, conversation).await {
            answers.resize(asks.len(), if was_sent { Answer::Unknown } else { answer });
        }
        if let Some(answer) = answers.iter().find(|answer| is_disappointing(answer)) {
            self.disappointment = Some(answer.clone());
        }
        if let Err(violation) = check_order(asks, &answers) {
            self.world.journal().violate(violation);
        }
        answers
    }

    /// Fails with what to tell of the requests that got no reply.
    async fn converse<T>(
        &mut self,
        protocol: Protocol,
        talk: impl AsyncFnOnce(&mut Line) -> Result<T, Trouble>,
    ) -> Result<T, Answer> {
        let (started, kept) = (now(), self.lines[protocol as usize].take());
        let conversation = async {
            let mut line = match kept {
                Some(line) => line,
                None => Line::open(&self.world, self.member, protocol, self.id).await?,
            };
            Ok((talk(&mut line).await?, line))
        };
        let outcome = timeout(self.patience + self.dawdle, conversation).await;
        let waited = (now() - started).saturating_sub(self.dawdle);
        self.longest_wait = self.longest_wait.max(waited);
        let (member, journal) = (self.member, self.world.journal());
        let answer = match outcome {
            Ok(Ok((result, line))) => {
                self.lines[protocol as usize] = Some(line);
                return Ok(result);
            }
            Ok(Err(Trouble::Refused(reason))) => Answer::Refused(reason),
            Ok(Err(Trouble::Closed)) => Answer::Unknown,
            Ok(Err(Trouble::Violated(violation))) => {
                journal.violate(violation);
                Answer::Unknown
            }
            Err(_) if self.patience < PATIENCE_MAX => {
                journal.count("a client gave up");
                Answer::Unknown
            }
            Err(_) => {
                let detail =
                    format!("member {member} left unanswered a request made at {started:.4?}");
                journal.violate(Invariant::RepliesMatch.broken(detail));
                Answer::Unknown
            }
        };
        self.tell(format_args!("is left with {answer:?} after {waited:.3?}"));
        self.disappointment = Some(answer.clone());
        Err(answer)
    }

    fn tell(&self, what: impl Display) {
        tell(&self.world, self.member, what);
    }
}

impl Line {
    async fn open(
        world: &World,
        member: usize,
        protocol: Protocol,
        client: u64,
    ) -> Result<Self, Trouble> {
        let port = [NIFI_PORT, REDIS_PORT, HAZELCAST_PORT][protocol as usize];
        let stream = TcpStream::connect(world.address_of(member, port)).await;
        let stream = stream.map_err(|error| Trouble::Refused(error.to_string()))?;
        let mut line = Self {
            stream: BufReader::new(world.network().adopt(stream)),
            database: 0,
            revision: 0,
            calls: 0,
        };
        match protocol {
            Protocol::Nifi => line.shake_hands().await?,
            Protocol::Redis => {}
            Protocol::Hazelcast => line.authenticate(client).await?,
        }
        Ok(line)
    }
}

fn tell(world: &World, member: usize, what: impl Display) {
    world.journal().tell(format_args!("client@{member}"), what);
}

/// A transaction that a watch aborts has had the service that it asked for.
fn is_disappointing(answer: &Answer) -> bool {
    !answer.is_served() && *answer != Answer::Refused(redis::ABORTED.into())
}

/// To the history, pipelined requests overlap. Appends to one key show their real order.
fn check_order(asks: &[(Key, Request)], answers: &[Answer]) -> Result<(), Violation> {
    let appends = asks.iter().zip(answers).filter_map(|pair| match pair {
        ((key, Request::Append(_)), Answer::Number(length)) => Some((key, length)),
        _ => None,
    });
    let appends: Vec<_> = appends.collect();
    match appends
        .windows(2)
        .find(|pair| pair[0].0 == pair[1].0 && pair[0].1 >= pair[1].1)
    {
        Some(pair) => Err(Invariant::RepliesMatch.broken(format!(
            "pipelined appends to {} were not applied in order: {answers:?}",
            pair[0].0
        ))),
        None => Ok(()),
    }
}

fn decode_value(bytes: &[u8]) -> Result<Text, Trouble> {
    super::request::unpad(bytes).ok_or_else(|| {
        let start = bytes[..bytes.len().min(60)].escape_ascii();
        let detail = format!("a client got a garbled value, which starts with {start}");
        Trouble::Violated(Invariant::DamageNeverServed.broken(detail))
    })
}
