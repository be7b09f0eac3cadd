//! The copy's end of a stream: the lease that it has given, and the replies that it owes.

use std::collections::VecDeque;
use std::time::Duration;

use larder_engine::{Error, Position, Store};

use super::message::{Label, Reply, Room};
use super::{LEASE_GIVEN, WINDOW_BYTES};
use crate::cluster::LinkNumber;

pub struct Source {
    pub link: LinkNumber,
    pub granted_until: Duration,
    /// Each waits for our log to be safe up to a position.
    owed: VecDeque<(Position, Owed)>,
    received_parcels: u64,
    acknowledged_parcels: u64,
    wanted_bytes: u64,
    granted: Room,
}

enum Owed {
    Acknowledgement(u64),
    Other(Reply),
}

impl Source {
    pub fn new(link: LinkNumber) -> Self {
        Self {
            link,
            granted_until: Duration::ZERO,
            owed: VecDeque::new(),
            received_parcels: 0,
            acknowledged_parcels: 0,
            wanted_bytes: 0,
            granted: Room::default(),
        }
    }

    pub fn reply(&mut self, reply: Reply, store: &Store) {
        self.owed.push_back((store.end(), Owed::Other(reply)));
    }

    pub fn decline(&mut self, partition: u16, store: &Store) {
        self.reply(Reply::NotFollowing(partition), store);
    }

    /// Takes note of a parcel that has been applied.
    pub fn receive(&mut self, label: &Label, store: &Store, now: Duration) {
        self.granted_until = now + LEASE_GIVEN;
        self.wanted_bytes = label.wanted_bytes;
        self.received_parcels += 1;
        let owed = Owed::Acknowledgement(self.received_parcels);
        self.owed.push_back((store.end(), owed));
    }

    /// The replies that may now be sent. `sharers` members may write to this store.
    pub fn take_replies(&mut self, store: &mut Store, sharers: u64) -> Vec<Reply> {
        let safe = match planted!(AcknowledgeBeforeSync) {
            true => store.end(),
            false => store.safe(),
        };
        let (mut replies, acknowledged_before) = (Vec::new(), self.acknowledged_parcels);
        while let Some((_, owed)) = self.owed.pop_front_if(|(needs, _)| *needs <= safe) {
            match owed {
                Owed::Acknowledgement(parcels) => self.acknowledged_parcels = parcels,
                Owed::Other(reply) => replies.push(reply),
            }
        }
        let has_news = self.acknowledged_parcels > acknowledged_before;
        if has_news || self.granted.bytes <= self.wanted_bytes {
            let room = self.room(store, sharers);
            if has_news || room != self.granted {
                self.granted = room.clone();
                let parcels = self.acknowledged_parcels;
                replies.push(Reply::Acknowledged { parcels, room });
            }
        }
        replies
    }

    /// A write that was admitted without room here would block the stream, and with it the
    /// deletes that could make room.
    fn room(&self, store: &mut Store, sharers: u64) -> Room {
        let mut room = Room::default();
        if planted!(GrantRoomBlindly) {
            room.bytes = WINDOW_BYTES + self.wanted_bytes;
            return room;
        }
        for wanted in [self.wanted_bytes, 0] {
            match store.room_for_writes(wanted) {
                Ok(bytes) => {
                    room.bytes = wanted + WINDOW_BYTES.min((bytes - wanted) / sharers);
                    break;
                }
                Err(Error::Full(cause)) => room.shortage = Some((wanted, cause.to_string())),
                Err(_) => {}
            }
        }
        room
    }
}
