//! The `redis` crate's plain connection, which makes one attempt at each call.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use larder_sim::checker::request::{Answer, Key, Request, Space, pad, unpad};
use redis::{Cmd, Connection, RedisResult, Value, cmd};

use crate::history::History;
use crate::network::address;
use crate::now;

pub struct Client<'a> {
    host: usize,
    /// It hangs up on an answer that takes longer.
    patience: Duration,
    history: &'a History,
    connections: BTreeMap<Space, Connection>,
}

impl<'a> Client<'a> {
    pub fn new(host: usize, patience: Duration, history: &'a History) -> Self {
        Self {
            host,
            patience,
            history,
            connections: BTreeMap::new(),
        }
    }

    /// Notes the call in the history, if it was sent. Fails on a reply that no fault excuses.
    pub fn call(&mut self, key: &Key, request: Request) -> Result<Answer> {
        let connection = self.connections.remove(&key.space);
        let mut connection = match connection.map_or_else(|| self.connect(key.space), Ok) {
            Ok(connection) => connection,
            Err(error) => return Ok(Answer::Refused(error.to_string())),
        };
        let (command, asked) = (encode(&key.name, &request), now());
        let reply = command.query::<Value>(&mut connection);
        let answered = now();
        let answer = match &reply {
            Ok(value) => decode(&request, value),
            Err(error) => match error.code() {
                Some("CLUSTERDOWN" | "TRYAGAIN") => Some(Answer::Refused(error.to_string())),
                Some("UNKNOWN") => Some(Answer::Unknown),
                Some(_) => None,
                None => error.is_io_error().then_some(Answer::Unknown),
            },
        };
        let Some(answer) = answer else {
            let host = self.host;
            bail!("at {answered:.3?}, host {host} answered {request:?} of {key} with {reply:?}");
        };
        // A late reply must not pass for that of the next call.
        if answer != Answer::Unknown {
            self.connections.insert(key.space, connection);
        }
        (self.history).note(key, request, answer.clone(), asked..answered);
        Ok(answer)
    }

    fn connect(&self, space: Space) -> RedisResult<Connection> {
        let url = format!("redis://{}/{}", address(self.host), space.database());
        let connection = redis::Client::open(url)?.get_connection_with_timeout(self.patience)?;
        connection.set_read_timeout(Some(self.patience))?;
        connection.set_write_timeout(Some(self.patience))?;
        Ok(connection)
    }
}

fn encode(key: &str, request: &Request) -> Cmd {
    let (name, arguments) = match request {
        Request::Get => ("GET", vec![]),
        Request::Exists => ("EXISTS", vec![]),
        Request::Delete => ("DEL", vec![]),
        Request::Add(amount) => ("INCRBY", vec![amount.to_string().into()]),
        Request::Set(new) => ("SET", vec![pad(new)]),
        Request::PutIfAbsent(new) => ("SET", vec![pad(new), "NX".into(), "GET".into()]),
        Request::Replace { read, new } => match read {
            Some(read) => ("SET", vec![pad(new), "IFEQ".into(), pad(read)]),
            None => ("SET", vec![pad(new), "NX".into()]),
        },
        other => unreachable!("the workload makes no {other:?}"),
    };
    cmd(name).arg(key).arg(arguments).clone()
}

/// `None` if the request can have no such reply.
fn decode(request: &Request, reply: &Value) -> Option<Answer> {
    Some(match (request, reply) {
        (Request::Get | Request::PutIfAbsent(_), Value::Nil) => Answer::Value(None),
        (Request::Get | Request::PutIfAbsent(_), Value::BulkString(bytes)) => {
            let garbled = || format!("garbled: {:.80}", String::from_utf8_lossy(bytes)).into();
            Answer::Value(Some(unpad(bytes).unwrap_or_else(garbled)))
        }
        (Request::Exists | Request::Delete, Value::Int(count @ (0 | 1))) => {
            Answer::Flag(*count == 1)
        }
        (Request::Add(_), Value::Int(sum)) => Answer::Number(*sum),
        (Request::Set(_), Value::Okay) => Answer::Done,
        (Request::Replace { .. }, Value::Okay) => Answer::Flag(true),
        (Request::Replace { .. }, Value::Nil) => Answer::Flag(false),
        _ => return None,
    })
}
