//! The client's side of Redis's protocol.
//!
//! An `ECHO` follows each request, so that a reply that is missing or out of place shows at once.

use std::io::Write;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use super::{Line, Trouble, decode_value};
use crate::cluster::request::{Answer, Key, Request, Space, pad};
use crate::cluster::violation::Invariant;

/// The refusal of a transaction whose watch has fired, which a failover may also cause.
pub const ABORTED: &str = "a watched key changed";

/// No value starts like this.
const ECHO: &str = "end of request";

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Status(String),
    Error(String),
    Number(i64),
    Bulk(Vec<u8>),
    Array(Vec<Reply>),
    Null,
}

impl Line {
    /// Says whether it had to select a database first.
    pub(super) fn put_redis(
        &mut self,
        key: &Key,
        request: &Request,
        place: usize,
        into: &mut Vec<u8>,
    ) -> bool {
        let selects = self.put_select(key.space, into);
        if is_transaction(key, request) {
            put_command(&[b"MULTI"], into);
        }
        for name in names_of(key) {
            put_request(name.as_bytes(), request, into);
        }
        if is_transaction(key, request) {
            put_command(&[b"EXEC"], into);
        }
        put_command(&[b"ECHO", echo_of(place).as_bytes()], into);
        selects
    }

    pub(super) async fn take_redis(
        &mut self,
        key: &Key,
        request: &Request,
        place: usize,
        selects: bool,
    ) -> Result<Answer, Trouble> {
        if selects {
            self.expect_status("OK").await?;
        }
        let answer = match is_transaction(key, request) {
            true => self.take_transaction(key, request).await?,
            false => answer_to(request, self.take_reply().await?)?,
        };
        self.expect(Reply::Bulk(echo_of(place).into())).await?;
        Ok(answer)
    }

    pub(super) async fn watch(&mut self, key: &Key) -> Result<(), Trouble> {
        let names = names_of(key);
        let mut words = vec![&b"WATCH"[..]];
        words.extend(names.iter().map(String::as_bytes));
        match self.command(key.space, &words).await? {
            Reply::Status(_) => Ok(()),
            other => Err(other.into_trouble("WATCH")),
        }
    }

    pub(super) async fn command(
        &mut self,
        space: Space,
        words: &[&[u8]],
    ) -> Result<Reply, Trouble> {
        let mut bytes = Vec::new();
        let selects = self.put_select(space, &mut bytes);
        put_command(words, &mut bytes);
        self.stream.write_all(&bytes).await?;
        if selects {
            self.expect_status("OK").await?;
        }
        self.take_reply().await
    }

    pub(super) async fn take_reply(&mut self) -> Result<Reply, Trouble> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line).await?;
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r\n").ok_or(Trouble::Closed)?);
        let (kind, rest) = line.split_at_checked(1).unwrap_or_default();
        Ok(match (kind, rest.parse::<i64>()) {
            ("+", _) => Reply::Status(rest.into()),
            ("-", _) => Reply::Error(rest.into()),
            (":", Ok(number)) => Reply::Number(number),
            ("$" | "*", Ok(-1)) => Reply::Null,
            ("$", Ok(len @ 0..)) => {
                let mut bytes = vec![0; len as usize + 2];
                self.stream.read_exact(&mut bytes).await?;
                bytes.truncate(len as usize);
                Reply::Bulk(bytes)
            }
            ("*", Ok(len @ 0..)) => {
                let mut items = Vec::new();
                for _ in 0..len {
                    items.push(Box::pin(self.take_reply()).await?);
                }
                Reply::Array(items)
            }
            _ => return Err(Trouble::mismatch(format!("{line:?} is no reply"))),
        })
    }

    fn put_select(&mut self, space: Space, into: &mut Vec<u8>) -> bool {
        let differs = std::mem::replace(&mut self.database, space.database()) != space.database();
        if differs {
            put_command(&[b"SELECT", self.database.to_string().as_bytes()], into);
        }
        differs
    }

    async fn take_transaction(&mut self, key: &Key, request: &Request) -> Result<Answer, Trouble> {
        let commands = names_of(key).len();
        self.expect_status("OK").await?;
        for _ in 0..commands {
            self.expect_status("QUEUED").await?;
        }
        let replies = match self.take_reply().await? {
            Reply::Array(replies) if replies.len() == commands => replies,
            Reply::Null if matches!(request, Request::Replace { .. }) => {
                return Ok(Answer::Refused(ABORTED.into()));
            }
            Reply::Error(error) => return Ok(answer_to_error(error)),
            other => return Err(other.into_trouble("EXEC")),
        };
        let answers = replies.into_iter().map(|reply| answer_to(request, reply));
        let mut answers = answers.collect::<Result<Vec<_>, _>>()?;
        // A damaged key fails its own read, and no other.
        answers.sort_by_key(Answer::is_served);
        let is_excused = !answers[0].is_served() && !answers.contains(&Answer::Done);
        if !is_excused && answers.iter().any(|answer| *answer != answers[0]) {
            let detail = format!("half a transaction: {request:?} of {key} gave {answers:?}");
            return Err(Trouble::Violated(Invariant::Durable.broken(detail)));
        }
        Ok(answers.swap_remove(0))
    }

    async fn expect_status(&mut self, status: &str) -> Result<(), Trouble> {
        self.expect(Reply::Status(status.into())).await
    }

    async fn expect(&mut self, expected: Reply) -> Result<(), Trouble> {
        match self.take_reply().await? {
            reply if reply == expected => Ok(()),
            reply => Err(Trouble::mismatch(format!(
                "{reply:?} came in place of {expected:?}"
            ))),
        }
    }
}

impl Reply {
    /// For a reply that is not the one hoped for.
    pub(super) fn into_trouble(self, request: impl std::fmt::Debug) -> Trouble {
        match self {
            Self::Error(error) => match answer_to_error(error) {
                Answer::Refused(reason) => Trouble::Refused(reason),
                _ => Trouble::Closed,
            },
            other => Trouble::mismatch(format!("{other:?} answered {request:?}")),
        }
    }
}

/// The Redis keys behind one of ours.
pub fn names_of(key: &Key) -> Vec<String> {
    match key.space {
        Space::Pair => vec![format!("{}:left", key.name), format!("{}:right", key.name)],
        _ => vec![key.name.to_string()],
    }
}

fn is_transaction(key: &Key, request: &Request) -> bool {
    key.space == Space::Pair || matches!(request, Request::Replace { .. })
}

fn echo_of(place: usize) -> String {
    format!("{ECHO} {place}")
}

fn put_request(name: &[u8], request: &Request, into: &mut Vec<u8>) {
    let mut put = |words: &[&[u8]]| put_command(words, into);
    match request {
        Request::Get => put(&[b"GET", name]),
        Request::Exists => put(&[b"EXISTS", name]),
        Request::Set(new) | Request::Replace { new, .. } => put(&[b"SET", name, &pad(new)]),
        Request::SetFor(new, ttl) => {
            let millis = ttl.as_millis().to_string();
            put(&[b"SET", name, &pad(new), b"PX", millis.as_bytes()]);
        }
        Request::Delete => put(&[b"DEL", name]),
        Request::PutIfAbsent(new) => put(&[b"SET", name, &pad(new), b"NX", b"GET"]),
        Request::Add(amount) => put(&[b"INCRBY", name, amount.to_string().as_bytes()]),
        Request::Append(tail) => put(&[b"APPEND", name, tail.as_bytes()]),
        Request::Clear => panic!("only a whole map is cleared"),
    }
}

fn put_command(words: &[&[u8]], into: &mut Vec<u8>) {
    write!(into, "*{}\r\n", words.len()).expect("a vector takes anything");
    for word in words {
        write!(into, "${}\r\n", word.len()).expect("a vector takes anything");
        into.extend_from_slice(word);
        into.extend_from_slice(b"\r\n");
    }
}

fn answer_to(request: &Request, reply: Reply) -> Result<Answer, Trouble> {
    Ok(match (request, reply) {
        (_, Reply::Error(error)) => answer_to_error(error),
        (Request::Get | Request::PutIfAbsent(_), Reply::Null) => Answer::Value(None),
        (Request::Get | Request::PutIfAbsent(_), Reply::Bulk(bytes))
            if !bytes.starts_with(ECHO.as_bytes()) =>
        {
            Answer::Value(Some(decode_value(&bytes)?))
        }
        (Request::Set(_) | Request::SetFor(..), Reply::Status(_)) => Answer::Done,
        (Request::Replace { .. }, Reply::Status(_)) => Answer::Flag(true),
        (Request::Exists | Request::Delete, Reply::Number(count @ 0..=1)) => {
            Answer::Flag(count == 1)
        }
        (Request::Add(_) | Request::Append(_), Reply::Number(number)) => Answer::Number(number),
        (_, other) => return Err(other.into_trouble(request)),
    })
}

fn answer_to_error(error: String) -> Answer {
    match error.starts_with("UNKNOWN") {
        true => Answer::Unknown,
        false => Answer::Refused(error),
    }
}
