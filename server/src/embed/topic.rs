//! Topics, for a program that embeds a member.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use larder_net::op::{Op, Refusal};
use larder_net::topic::{By, Delivery, Mailbox, TOPIC_BYTES_MAX};
use larder_net::{Member, Needs};
use tokio::time::timeout;

use super::Error;
use super::map::{check_size, run};

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Passes messages to whoever listens at that moment, on any member, in one order and at most once.
#[derive(Clone)]
pub struct Topic {
    member: Member,
    name: Arc<[u8]>,
}

/// The messages of a [`Topic`], until it is dropped.
pub struct Subscription {
    topic: Topic,
    mailbox: Arc<Mailbox>,
    taken: VecDeque<Delivery>,
}

impl Topic {
    /// Sends a message.
    pub async fn publish(&self, message: impl AsRef<[u8]>) -> Result<(), Error> {
        let (topic, payload) = (self.checked_name()?, message.as_ref());
        check_size(&self.member, payload)?;
        run(&self.member, Op::Publish { topic, payload })
            .await?
            .list[0]
            .number()?;
        Ok(())
    }

    /// Listens from now on.
    pub fn subscribe(&self) -> Result<Subscription, Error> {
        let (name, mailbox) = (self.checked_name()?, self.member.mailbox(Arc::default()));
        (self.member).with_topics(|topics| topics.subscribe(By::Name, name, &mailbox));
        Ok(Subscription {
            topic: self.clone(),
            mailbox,
            taken: VecDeque::new(),
        })
    }

    pub(super) fn new(member: &Member, name: &str) -> Self {
        let (member, name) = (member.clone(), name.as_bytes().into());
        Self { member, name }
    }

    fn checked_name(&self) -> Result<&[u8], Refusal> {
        Refusal::check_size("a topic's name", self.name.len(), TOPIC_BYTES_MAX)?;
        Ok(&self.name)
    }
}

impl Subscription {
    /// Waits for the next message. It is safe to cancel. It fails for good once the member has
    /// stopped, or 32 MiB of messages have been left waiting.
    pub async fn next(&mut self) -> Result<Vec<u8>, Error> {
        let member = &self.topic.member;
        while self.taken.is_empty() {
            self.taken = self.mailbox.take().map_err(|_| {
                Error::Refused("messages came faster than they were taken; subscribe again".into())
            })?;
            if self.taken.is_empty() && !member.is_serving() {
                return Err(Refusal::Stopping.into());
            } else if self.taken.is_empty() {
                _ = timeout(STOP_POLL_INTERVAL, self.mailbox.arrival()).await;
            }
        }
        // A message may tell of the writes before it.
        let mut needs = Needs::default();
        needs.log = self.taken[0].observed;
        member.until_safe(&mut needs).await.map_err(Error::failed)?;
        let delivery = self.taken.pop_front().expect("it was there");
        Ok(delivery.message.payload.clone())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Topic { member, name } = &self.topic;
        member.with_topics(|topics| topics.unsubscribe(By::Name, name, &self.mailbox));
    }
}
