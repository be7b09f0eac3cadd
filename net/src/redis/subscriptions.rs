//! A connection's part in publish and subscribe.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Conversation;
use super::frame::{Frame, Version, put_bulk, put_header};
use crate::connection::{Hangup, Stream};
use crate::member::Member;
use crate::op::Refusal;
use crate::topic::{By, Delivery, Mailbox, TOPIC_BYTES_MAX};

#[derive(Default)]
pub struct Subscriptions {
    /// By [`By`].
    names: [BTreeSet<Vec<u8>>; 2],
    /// Made by the first subscription.
    mailbox: Option<Arc<Mailbox>>,
}

impl Subscriptions {
    #[inline]
    pub fn count(&self) -> usize {
        self.names.iter().map(BTreeSet::len).sum()
    }

    #[inline]
    pub fn mailbox(&self) -> Option<&Mailbox> {
        self.mailbox.as_deref()
    }

    pub fn end(self, member: &Member) {
        let Some(mailbox) = self.mailbox else { return };
        for (by, names) in [By::Name, By::Pattern].into_iter().zip(self.names) {
            for name in names {
                member.with_topics(|topics| topics.unsubscribe(by, &name, &mailbox));
            }
        }
    }
}

impl<S: Stream> Conversation<'_, S> {
    pub(super) fn subscribe(&mut self, by: By, names: &[&[u8]]) {
        let longest = names.iter().map(|name| name.len()).max().unwrap_or(0);
        if let Err(refusal) = Refusal::check_size("a topic's name", longest, TOPIC_BYTES_MAX) {
            return self.reply(Frame::Error(refusal.into()));
        }
        for &name in names {
            let subscriptions = &mut self.session.subscriptions;
            let mailbox = subscriptions
                .mailbox
                .get_or_insert_with(|| self.connection.member.mailbox(Arc::default()));
            self.connection
                .member
                .with_topics(|topics| topics.subscribe(by, name, mailbox));
            subscriptions.names[by as usize].insert(name.into());
            self.confirm(by, "subscribe", Frame::bulk(name));
        }
    }

    /// Without names, ends every subscription of the kind.
    pub(super) async fn unsubscribe(&mut self, by: By, names: &[&[u8]]) -> Result<(), Hangup> {
        let names: Vec<Vec<u8>> = match names {
            [] => self.session.subscriptions.names[by as usize]
                .iter()
                .cloned()
                .collect(),
            _ => names.iter().map(|name| name.to_vec()).collect(),
        };
        if let Some(mailbox) = self.session.subscriptions.mailbox() {
            for name in &names {
                self.connection
                    .member
                    .with_topics(|topics| topics.unsubscribe(by, name, mailbox));
            }
        }
        // A message after the last confirmation would pass for the reply to the next command.
        self.deliver_messages().await?;
        if names.is_empty() {
            self.confirm(by, "unsubscribe", Frame::Null);
        }
        for name in names {
            self.session.subscriptions.names[by as usize].remove(&name);
            self.confirm(by, "unsubscribe", Frame::Bulk(name));
        }
        Ok(())
    }

    pub(super) async fn deliver_messages(&mut self) -> Result<(), Hangup> {
        let Some(mailbox) = self.session.subscriptions.mailbox() else {
            return Ok(());
        };
        let kind = if self.session.version == Version::Resp3 {
            b'>'
        } else {
            b'*'
        };
        for Delivery {
            message,
            pattern,
            observed,
            ..
        } in mailbox.take().map_err(|_| Hangup::NotReading)?
        {
            let parts: &[&[u8]] = match &pattern {
                Some(pattern) => &[b"pmessage", pattern, &message.topic, &message.payload],
                None => &[b"message", &message.topic, &message.payload],
            };
            put_header(&mut self.connection.output, kind, parts.len());
            parts
                .iter()
                .for_each(|part| put_bulk(&mut self.connection.output, part));
            self.connection.hold_until(observed);
            if self.connection.is_output_full() {
                self.connection.send_output().await?;
            }
        }
        Ok(())
    }

    fn confirm(&mut self, by: By, verb: &str, name: Frame) {
        let verb = if by == By::Pattern {
            format!("p{verb}")
        } else {
            verb.into()
        };
        let count = Frame::count(self.session.subscriptions.count());
        self.reply(Frame::Push(vec![Frame::bulk(verb), name, count]));
    }
}
