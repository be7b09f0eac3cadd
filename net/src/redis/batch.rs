//! Commands that share one hold of the member's lock.

use std::ops::Range;

use larder_engine::Timestamp;

use super::commands::{self, Alone, Call, Command, Handler};
use super::frame::{Error, Frame, Version};
use super::reply::{self, Plan};
use super::session::Session;
use crate::connection::{BATCH_REQUESTS_MAX, Connection, Hangup, Stream};
use crate::op::Op;

/// A guess at a request's size, to size a batch.
const REQUEST_BYTES: usize = 48;

pub struct Batch<'a> {
    pub ops: Vec<Op<'a>>,
    replies: Vec<Pending<'a>>,
    /// Read once, and only if a command needs it.
    now: Option<Timestamp>,
}

struct Pending<'a> {
    plan: Plan<'a>,
    ops: Range<usize>,
    version: Version,
}

impl<'a> Batch<'a> {
    pub fn expecting(input_bytes: usize) -> Self {
        let requests = (1 + input_bytes / REQUEST_BYTES).min(BATCH_REQUESTS_MAX);
        Self {
            ops: Vec::with_capacity(requests),
            replies: Vec::with_capacity(requests),
            now: None,
        }
    }

    pub fn len(&self) -> usize {
        self.replies.len()
    }

    /// Adds a request, unless it must be served alone, after the batch.
    #[inline]
    pub fn add(&mut self, session: &mut Session, request: &[&'a [u8]]) -> Option<Alone> {
        let (name, arguments) = request.split_first()?;
        let command = match commands::find(name, arguments, &mut session.last_command) {
            Ok(command) => command,
            Err(error) => return self.reject(session, name, error),
        };
        if session.is_only_listening() && !command.suits_listeners() {
            return self.reject(session, name, command.unsuited_to_listeners(arguments));
        }
        if let Some(transaction) = session.transaction.as_mut().filter(|_| command.is_queued()) {
            return match transaction.queue(command, arguments) {
                Ok(()) => self.answer(session, Frame::Simple("QUEUED")),
                Err(error) => self.reject(session, name, error),
            };
        }
        match command.handler {
            Handler::Alone(alone) => return Some(alone),
            Handler::Batched(_) => self.translate(session, command, arguments),
        }
        None
    }

    /// Adds a command that is known and has the right number of arguments.
    #[inline]
    pub fn translate(
        &mut self,
        session: &mut Session,
        command: &'static Command,
        arguments: &[&'a [u8]],
    ) {
        let first_op = self.ops.len();
        let mut call = Call {
            name: command.name,
            arguments,
            session,
            ops: &mut self.ops,
            now: &mut self.now,
        };
        let plan = match command.handler {
            Handler::Batched(handler) => handler(&mut call),
            Handler::Alone(_) => commands::keys_at_once(&mut call),
        };
        let plan = plan.unwrap_or_else(|error| {
            self.ops.truncate(first_op);
            Frame::Error(error).into()
        });
        self.replies.push(Pending {
            plan,
            ops: first_op..self.ops.len(),
            version: session.version,
        });
    }

    pub async fn run<S: Stream>(self, connection: &mut Connection<S>) -> Result<(), Hangup> {
        if !self.ops.is_empty() {
            connection.execute(&self.ops).await;
        }
        self.put_replies(connection).await
    }

    /// Follows the plans, once the ops have been executed.
    pub async fn put_replies<S: Stream>(
        self,
        connection: &mut Connection<S>,
    ) -> Result<(), Hangup> {
        for Pending { plan, ops, version } in self.replies {
            if !reply::put_common(connection, &plan, ops.start) {
                Box::pin(reply::put(connection, plan, ops, version)).await?;
            }
            if connection.is_output_full() {
                connection.send_output().await?;
            }
        }
        Ok(())
    }

    /// A command that cannot be queued spoils its transaction.
    #[cold]
    fn reject(&mut self, session: &mut Session, name: &[u8], error: Error) -> Option<Alone> {
        if name.eq_ignore_ascii_case(b"exec") {
            session.end_transaction();
            let cause = error.0.strip_prefix(b"ERR ").unwrap_or(&error.0);
            let error = [b"EXECABORT Transaction discarded because of: ", cause].concat();
            return self.answer(session, Frame::Error(Error(error.into())));
        }
        if let Some(transaction) = &mut session.transaction {
            transaction.spoil();
        }
        self.answer(session, Frame::Error(error))
    }

    fn answer(&mut self, session: &Session, frame: Frame) -> Option<Alone> {
        self.replies.push(Pending {
            plan: frame.into(),
            ops: 0..0,
            version: session.version,
        });
        None
    }
}
