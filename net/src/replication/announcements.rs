//! Topics across members. The primary of the first partition puts all messages in one order, and
//! passes each to every member once the writes before it are safe. None is stored, so a member
//! that is out of reach misses them.

use std::collections::VecDeque;

use larder_engine::Position;

use super::message::Order;
use super::{Context, Needs, Replication, Safety};
use crate::cluster::Epoch;
use crate::topic::{Message, Topics};

#[derive(Default)]
pub struct Announcements {
    waiting: VecDeque<Announcement>,
    bytes: u64,
    /// Of the last message delivered here.
    epoch: Epoch,
}

struct Announcement {
    message: Message,
    epoch: Epoch,
    needs: Needs,
}

impl Announcements {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn add(&mut self, message: Message, epoch: Epoch, needs: Needs) {
        self.bytes += message.bytes() as u64;
        self.waiting.push_back(Announcement {
            message,
            epoch,
            needs,
        });
    }

    /// An old primary's message that comes after a new one's is dropped, since other members may
    /// have had them the other way round.
    pub fn deliver(
        &mut self,
        epoch: Epoch,
        topic: &[u8],
        payload: &[u8],
        is_local: bool,
        topics: &Topics,
    ) {
        if epoch >= self.epoch {
            self.epoch = epoch;
            topics.publish(topic, payload, Position::default(), is_local);
        }
    }
}

impl Replication {
    #[inline]
    pub(super) fn announce(&mut self, context: &mut Context) {
        while let Some(mut next) = self.announcements.waiting.pop_front() {
            let safety = self.safety(&mut next.needs);
            if safety == Safety::Pending || context.store.safe() < next.needs.log {
                return self.announcements.waiting.push_front(next);
            }
            self.announcements.bytes -= next.message.bytes() as u64;
            if safety == Safety::Unknown {
                continue;
            }
            let (epoch, Message { topic, payload }) = (next.epoch, &next.message);
            self.announcements
                .deliver(epoch, topic, payload, true, context.topics);
            for stream in self.streams.iter_mut() {
                stream.push(&Order::Message {
                    epoch,
                    topic,
                    payload,
                });
                stream.finish(context.store.end());
            }
        }
    }
}
