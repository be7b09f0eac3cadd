//! MULTI, EXEC and WATCH. A transaction is one group of ops, so it is atomic across a crash too.

use std::collections::BTreeSet;

use super::Conversation;
use super::batch::Batch;
use super::commands::{Alone, Command, Handler};
use super::frame::{Error, Frame, put_header};
use crate::connection::{Hangup, Stream};
use crate::op::{Action, Condition, Op, Outcome, Refusal};

/// What keeping an argument costs besides its bytes, up to and including its op.
const ARGUMENT_OVERHEAD_BYTES: usize = 64;
/// What is set aside for a reply that is made whole before the transaction runs.
const DESCRIPTION_BYTES: usize = 64 << 10;

pub struct Transaction {
    /// `None` once a command could not be queued.
    queued: Option<Vec<Queued>>,
    bytes_left: usize,
}

struct Queued {
    command: &'static Command,
    arguments: Vec<Vec<u8>>,
}

impl Transaction {
    pub fn new(bytes_max: usize) -> Self {
        Self {
            queued: Some(Vec::new()),
            bytes_left: bytes_max,
        }
    }

    pub fn queue(&mut self, command: &'static Command, arguments: &[&[u8]]) -> Result<(), Error> {
        if let Handler::Alone(Alone::Subscribe(_) | Alone::Unsubscribe(_)) = command.handler {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        let bytes: usize = arguments
            .iter()
            .map(|bytes| bytes.len() + ARGUMENT_OVERHEAD_BYTES)
            .sum();
        let reply_bytes = if command.describes_server() {
            DESCRIPTION_BYTES
        } else {
            ARGUMENT_OVERHEAD_BYTES
        };
        let left = self.bytes_left.checked_sub(reply_bytes + bytes);
        self.bytes_left = left.ok_or(Error::fixed(
            "ERR the transaction is too large; send it in parts",
        ))?;
        if let Some(queued) = &mut self.queued {
            queued.push(Queued {
                command,
                arguments: arguments.iter().map(|bytes| bytes.to_vec()).collect(),
            });
        }
        Ok(())
    }

    pub fn spoil(&mut self) {
        self.queued = None;
    }
}

impl<S: Stream> Conversation<'_, S> {
    pub(super) async fn watch(&mut self, keys: &[&[u8]]) {
        if self.session.transaction.is_some() {
            return self.reply(Frame::Error(Error::fixed(
                "ERR WATCH inside MULTI is not allowed",
            )));
        }
        let (database, map) = (self.session.database, self.session.map());
        let mut names: BTreeSet<_> = keys.iter().map(|key| (database, key.to_vec())).collect();
        names.retain(|name| !self.session.watches.contains_key(name));
        let ops: Vec<_> = names
            .iter()
            .map(|(_, key)| Op::Key(map.key(key), Action::Watch))
            .collect();
        self.connection.execute(&ops).await;

        let mut reply = Frame::OK;
        for (name, outcome) in names.into_iter().zip(&self.connection.outcomes.list) {
            match outcome {
                Outcome::Watching(watch) => _ = self.session.watches.insert(name, *watch),
                Outcome::Refused(refusal) => reply = Frame::Error((**refusal).clone().into()),
                _ => unreachable!("a watch starts or is refused"),
            }
        }
        self.reply(reply);
    }

    pub(super) async fn exec(&mut self) -> Result<(), Hangup> {
        let Some(transaction) = self.session.transaction.take() else {
            self.reply(Frame::Error(Error::fixed("ERR EXEC without MULTI")));
            return Ok(());
        };
        // Set aside, where a queued UNWATCH cannot reach them.
        let watches = std::mem::take(&mut self.session.watches);
        let mut batch = Batch::expecting(0);
        batch.ops.push(Op::Group { len: 0 });
        for ((database, key), watch) in &watches {
            let key = self.session.redis.databases[*database].key(key);
            batch
                .ops
                .push(Op::Key(key, Action::Require(Condition::Unchanged(*watch))));
        }
        let done = match &transaction.queued {
            Some(queued) => self.run_queued(batch, queued).await,
            None => {
                let error = "EXECABORT Transaction discarded because of previous errors.";
                self.reply(Frame::Error(Error::fixed(error)));
                Ok(())
            }
        };
        self.session.watches = watches;
        self.session.unwatch();
        done
    }

    async fn run_queued<'a>(
        &mut self,
        mut batch: Batch<'a>,
        queued: &'a [Queued],
    ) -> Result<(), Hangup> {
        // Commands on the connection take effect as they are translated, so an abort undoes them.
        let before = (self.session.database, self.session.version);
        let client_before = self.session.with_client(|client| client.clone());
        for Queued { command, arguments } in queued {
            let arguments: Vec<&[u8]> = arguments.iter().map(Vec::as_slice).collect();
            batch.translate(&mut self.session, command, &arguments);
        }
        batch.ops[0] = Op::Group {
            len: batch.ops.len() - 1,
        };
        self.connection.execute(&batch.ops).await;

        let reply = match self.connection.outcomes.list[0].is_done() {
            Ok(true) => {
                put_header(&mut self.connection.output, b'*', batch.len());
                return batch.put_replies(&mut self.connection).await;
            }
            Ok(false) => Frame::NullArray,
            // Which must not be called discarded.
            Err(unknown @ Refusal::Unknown) => Frame::Error(unknown.into()),
            Err(refusal) => Frame::Error(
                format!("EXECABORT Transaction discarded because of: {refusal}").into(),
            ),
        };
        (self.session.database, self.session.version) = before;
        self.session.with_client(|client| *client = client_before);
        self.reply(reply);
        Ok(())
    }
}
