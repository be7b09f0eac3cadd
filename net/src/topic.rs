//! Topics: messages passed to whoever is listening, in one order for all, and not stored.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use larder_engine::Position;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::glob;

pub const TOPIC_BYTES_MAX: usize = 1024;
/// A subscriber further behind than this is dropped, so that it slows and starves nobody.
pub const MAILBOX_BYTES_MAX: usize = 32 << 20;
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
}

/// How a subscription chooses its topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum By {
    Name,
    Pattern,
}

/// The messages waiting for one subscriber.
#[derive(Debug)]
pub struct Mailbox {
    owner: u64,
    queue: Mutex<Queue>,
    arrived: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    deliveries: VecDeque<Delivery>,
    bytes: usize,
    overflowed: bool,
}

/// The subscriber fell too far behind, and messages were dropped.
#[derive(Debug)]
pub struct Overflowed;

impl Mailbox {
    /// `owner` tells it from the member's other mailboxes.
    pub fn new(owner: u64) -> Arc<Self> {
        Arc::new(Self {
            owner,
            queue: Mutex::default(),
            arrived: Notify::new(),
        })
    }

    /// Waits until something may have arrived.
    pub async fn arrival(&self) {
        self.arrived.notified().await;
    }

    pub fn take(&self) -> Result<VecDeque<Delivery>, Overflowed> {
        let mut queue = self.queue.lock();
        if queue.overflowed {
            return Err(Overflowed);
        }
        Ok(std::mem::take(&mut *queue).deliveries)
    }

    fn deliver(&self, delivery: Delivery) {
        let mut queue = self.queue.lock();
        if queue.overflowed || queue.bytes > MAILBOX_BYTES_MAX {
            *queue = Queue {
                overflowed: true,
                ..Queue::default()
            };
        } else {
            queue.bytes += delivery.message.bytes();
            queue.deliveries.push_back(delivery);
        }
        drop(queue);
        self.arrived.notify_one();
    }
}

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
        subscribers.insert(mailbox.owner, mailbox.clone());
    }

    pub fn unsubscribe(&mut self, by: By, name: &[u8], mailbox: &Mailbox) {
        let subscriptions = &mut self.subscriptions[by as usize];
        if let Some(subscribers) = subscriptions.get_mut(name) {
            subscribers.remove(&mailbox.owner);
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
    pub(crate) fn publish(&self, topic: &[u8], payload: &[u8], observed: Position) -> usize {
        let (mut message, mut deliveries) = (None, 0);
        for (pattern, subscribers) in self.matching(topic) {
            let message = message.get_or_insert_with(|| Arc::new(Message::new(topic, payload)));
            for mailbox in subscribers.values() {
                mailbox.deliver(Delivery {
                    message: message.clone(),
                    pattern: pattern.cloned(),
                    observed,
                });
            }
            deliveries += subscribers.len();
        }
        deliveries
    }
}
