//! Topics: messages passed to whoever is listening, in one order for all, and not stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use larder_engine::Position;

use crate::glob;
use crate::mailbox::Mail;

pub const TOPIC_BYTES_MAX: usize = 1024;
/// What a message takes besides its topic and payload.
const MESSAGE_OVERHEAD_BYTES: usize = 128;

#[derive(Debug)]
pub struct Message {
    pub topic: Vec<u8>,
    pub payload: Vec<u8>,
}

impl Message {
    pub fn new(topic: &[u8], payload: &[u8]) -> Self {
        Self {
            topic: topic.into(),
            payload: payload.into(),
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.topic.len() + self.payload.len() + MESSAGE_OVERHEAD_BYTES
    }
}

#[derive(Debug)]
pub struct Delivery {
    pub message: Arc<Message>,
    /// The pattern that matched, unless the topic was named.
    pub pattern: Option<Arc<[u8]>>,
    /// A message may tell of the writes before it, so it is held like any reply.
    pub observed: Position,
    /// This member put it in order, and not another.
    pub is_local: bool,
}

/// How a subscription chooses its topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum By {
    Name,
    Pattern,
}

impl Mail for Delivery {
    const WAITING_BYTES_MAX: usize = 32 << 20;

    fn bytes(&self) -> usize {
        self.message.bytes()
    }
}

pub type Mailbox = crate::mailbox::Mailbox<Delivery>;

type Subscribers = BTreeMap<u64, Arc<Mailbox>>;

/// Who listens to what.
#[derive(Debug, Default)]
pub struct Topics {
    /// By [`By`].
    subscriptions: [BTreeMap<Arc<[u8]>, Subscribers>; 2],
}

impl Topics {
    pub fn subscribe(&mut self, by: By, name: &[u8], mailbox: &Arc<Mailbox>) {
        let subscribers = self.subscriptions[by as usize]
            .entry(name.into())
            .or_default();
        subscribers.insert(mailbox.id, mailbox.clone());
    }

    pub fn unsubscribe(&mut self, by: By, name: &[u8], mailbox: &Mailbox) {
        let subscriptions = &mut self.subscriptions[by as usize];
        if let Some(subscribers) = subscriptions.get_mut(name) {
            subscribers.remove(&mailbox.id);
            if subscribers.is_empty() {
                subscriptions.remove(name);
            }
        }
    }

    /// The names, or the patterns, that anyone listens to.
    pub fn names(&self, by: By) -> Vec<Arc<[u8]>> {
        self.subscriptions[by as usize].keys().cloned().collect()
    }

    /// How many listen to a topic by its name.
    pub fn subscribers(&self, topic: &[u8]) -> usize {
        self.subscriptions[By::Name as usize]
            .get(topic)
            .map_or(0, Subscribers::len)
    }

    /// How many deliveries a message would make.
    pub(crate) fn listeners(&self, topic: &[u8]) -> usize {
        self.matching(topic).map(|(_, them)| them.len()).sum()
    }

    /// The subscribers of a topic, each lot with the pattern that chose it.
    fn matching(&self, topic: &[u8]) -> impl Iterator<Item = (Option<&Arc<[u8]>>, &Subscribers)> {
        let [named, patterns] = &self.subscriptions;
        let named = named.get(topic).map(|subscribers| (None, subscribers));
        let matching = patterns
            .iter()
            .filter(|(pattern, _)| glob::matches(pattern, topic));
        let matching = matching.map(|(pattern, subscribers)| (Some(pattern), subscribers));
        named.into_iter().chain(matching)
    }

    /// Returns the number of deliveries.
    pub(crate) fn publish(
        &self,
        topic: &[u8],
        payload: &[u8],
        observed: Position,
        is_local: bool,
    ) -> usize {
        let (mut message, mut deliveries) = (None, 0);
        for (pattern, subscribers) in self.matching(topic) {
            let message = message.get_or_insert_with(|| Arc::new(Message::new(topic, payload)));
            for mailbox in subscribers.values() {
                mailbox.deliver(Delivery {
                    message: message.clone(),
                    pattern: pattern.cloned(),
                    observed,
                    is_local,
                });
            }
            deliveries += subscribers.len();
        }
        deliveries
    }
}
