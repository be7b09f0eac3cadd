//! The primary's end of a stream: what waits to be sent, and what the other member has promised.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use larder_engine::{Change, LargeValue, Map, Position, Span, Value};
use tokio::sync::Notify;

use super::message::{Delta, Label, Order, Room, Round};
use super::pace::Pace;
use super::{Breach, LEASE, WINDOW_BYTES, patience};
use crate::cluster::{Incarnation, MemberId};
use crate::names::Names;

/// An idle stream sends an empty parcel this often, to renew its lease.
const RENEWAL_INTERVAL: Duration = Duration::from_millis(140);
/// The copy applies a parcel in one hold of its lock.
const PARCEL_BYTES: u64 = 128 << 10;
/// What a change takes in a log beyond its size on the wire, at the most.
const RECORD_OVERHEAD_BYTES: u64 = 48;
/// How long room is asked for after a write last wanted it.
const WANT_LIFETIME: Duration = Duration::from_secs(1);

/// It lasts as long as its link.
pub struct Stream {
    pub incarnation: Incarnation,
    queued: VecDeque<Parcel>,
    in_flight: VecDeque<Sent>,
    acknowledged_parcels: u64,
    /// Every change that was queued before our log reached this is safe on the copy.
    pub acknowledged: Position,
    pub unacknowledged_bytes: u64,
    unacknowledged_changes: u64,
    pace: Pace,
    /// What comparisons wait to have read from our disk.
    pub cold_records: Vec<(Round, Vec<Span>)>,
    pub lease_until: Duration,
    pub room: Room,
    /// The bytes that repairs may send before the next tick.
    pub repair_allowance: i64,
    ticked_at: Duration,
    wanted_bytes: u64,
    wanted_at: Duration,
    sent_at: Duration,
    /// When the oldest parcel in flight began to be waited for.
    waiting_since: Duration,
    sender: Arc<Notify>,
}

#[derive(Default)]
pub struct Parcel {
    pub orders: Vec<u8>,
    pub attachments: Vec<LargeValue>,
    /// What the orders so far are in.
    map: Option<u16>,
    log_bytes: u64,
    bytes: u64,
    changes: u64,
    through: Position,
    is_sealed: bool,
}

struct Sent {
    at: Duration,
    bytes: u64,
    changes: u64,
    through: Position,
}

/// By member.
#[derive(Default)]
pub struct Streams(Vec<Option<Stream>>);

impl Stream {
    /// `sender` is woken when there is something to [take](Stream::take).
    pub fn new(incarnation: Incarnation, sender: Arc<Notify>) -> Self {
        let mut stream = Self {
            incarnation,
            queued: VecDeque::new(),
            in_flight: VecDeque::new(),
            acknowledged_parcels: 0,
            acknowledged: Position::default(),
            unacknowledged_bytes: 0,
            unacknowledged_changes: 0,
            pace: Pace::default(),
            cold_records: Vec::new(),
            lease_until: Duration::ZERO,
            room: Room::default(),
            repair_allowance: 0,
            ticked_at: Duration::ZERO,
            wanted_bytes: 0,
            wanted_at: Duration::ZERO,
            sent_at: Duration::ZERO,
            waiting_since: Duration::ZERO,
            sender,
        };
        stream.open_parcel();
        stream
    }

    pub fn push(&mut self, order: &Order) {
        let orders = &mut self.open_parcel().orders;
        let before = orders.len();
        postcard::to_io(order, &mut *orders).expect("an order can be written to memory");
        let bytes = orders.len() - before;
        self.charge(bytes as u64);
    }

    /// Makes the next orders concern a map.
    pub fn enter(&mut self, names: &Names, map: Map) {
        if self.open_parcel().map.replace(map.number()) != Some(map.number()) {
            let known = names.of(map.number());
            self.push(&Order::In(&known.name, known.placement));
        }
    }

    pub fn push_change(&mut self, names: &Names, part: Map, change: &Change) {
        let partition = part.partition().expect("a change is to one partition");
        self.enter(names, part);
        let parcel = self.open_parcel();
        let bytes_before = parcel.bytes;
        self.push(&Order::Change(partition, Delta::of(change)));
        if let Change::Put {
            value: Value::Large(large),
            ..
        } = change
        {
            self.open_parcel().attachments.push(large.clone());
            self.charge(large.len() as u64);
        }
        self.charge(RECORD_OVERHEAD_BYTES);
        let parcel = self.open_parcel();
        parcel.log_bytes += parcel.bytes - bytes_before;
        parcel.changes += 1;
        self.unacknowledged_changes += 1;
    }

    pub fn ask_for_records(&mut self, round: Round, spans: Vec<Span>) {
        self.cold_records.push((round, spans));
        self.sender.notify_one();
    }

    /// Ends a run of orders that must be applied together. Our log now reaches `end`.
    pub fn finish(&mut self, end: Position) {
        if let Some(parcel) = self.queued.back_mut() {
            parcel.through = end;
            parcel.is_sealed = parcel.bytes >= PARCEL_BYTES;
        }
    }

    pub fn take(&mut self, now: Duration) -> Option<(Label, Parcel)> {
        let parcel = self.queued.pop_front()?;
        if self.in_flight.is_empty() {
            self.waiting_since = now;
        }
        self.sent_at = now;
        self.in_flight.push_back(Sent {
            at: now,
            bytes: parcel.bytes,
            changes: parcel.changes,
            through: parcel.through,
        });
        let label = Label {
            log_bytes: parcel.log_bytes,
            wanted_bytes: self.wanted_bytes,
            attachments: parcel.attachments.len(),
        };
        Some((label, parcel))
    }

    pub fn acknowledge(&mut self, parcels: u64, room: Room, now: Duration) -> Result<(), Breach> {
        while self.acknowledged_parcels < parcels {
            let sent = self.in_flight.pop_front();
            let sent = sent.ok_or(Breach::Malformed("it acknowledged what was not sent"))?;
            self.acknowledged_parcels += 1;
            self.acknowledged = self.acknowledged.max(sent.through);
            self.unacknowledged_bytes -= sent.bytes;
            self.unacknowledged_changes -= sent.changes;
            // Other parcels wait for no sync.
            if sent.changes > 0 {
                self.pace.note(sent.changes, sent.at, now);
            }
            // From the asking, since nobody knows how long the answer was under way.
            self.lease_until = sent.at + LEASE;
            self.waiting_since = now;
        }
        self.room = room;
        Ok(())
    }

    #[inline]
    pub fn has_room_for(&self, admitted_bytes: u64, bytes: u64) -> bool {
        // Room beyond the window is for one large write, which small ones must not crowd out.
        let ahead = self.unacknowledged_bytes + admitted_bytes;
        ahead < WINDOW_BYTES && ahead + bytes <= self.room.bytes
    }

    /// Whether even removals and messages must wait.
    #[inline]
    pub fn is_backed_up(&self) -> bool {
        self.unacknowledged_bytes > WINDOW_BYTES
    }

    /// Repairs leave half of the room to the clients' writes.
    pub fn has_room_to_repair(&self) -> bool {
        self.unacknowledged_bytes < self.room.bytes / 2
            && self.unacknowledged_changes < self.pace.changes
            && self.repair_allowance > 0
    }

    pub fn is_full(&self) -> bool {
        matches!(self.room.shortage, Some((0, _)))
    }

    #[cold]
    pub fn want(&mut self, bytes: u64, now: Duration) {
        if bytes > self.wanted_bytes {
            self.open_parcel();
        }
        if bytes >= self.wanted_bytes {
            (self.wanted_bytes, self.wanted_at) = (bytes, now);
        }
    }

    pub fn tick(&mut self, now: Duration, repair_bytes_per_second: u64) -> Result<(), Breach> {
        let passed = now.saturating_sub(std::mem::replace(&mut self.ticked_at, now));
        let earned = repair_bytes_per_second as f64 * passed.min(RENEWAL_INTERVAL).as_secs_f64();
        self.repair_allowance = self.repair_allowance.min(0).saturating_add(earned as i64);
        if now > self.wanted_at + WANT_LIFETIME {
            self.wanted_bytes = 0;
        }
        if now >= self.sent_at + RENEWAL_INTERVAL {
            self.open_parcel();
        }
        match self.in_flight.front() {
            Some(oldest) if now > self.waiting_since + patience(oldest.bytes) => Err(Breach::Stuck),
            _ => Ok(()),
        }
    }

    fn charge(&mut self, bytes: u64) {
        self.open_parcel().bytes += bytes;
        self.unacknowledged_bytes += bytes;
    }

    #[inline]
    fn open_parcel(&mut self) -> &mut Parcel {
        if self.queued.back().is_none_or(|parcel| parcel.is_sealed) {
            self.queued.push_back(Parcel::default());
            self.sender.notify_one();
        }
        self.queued.back_mut().expect("there is a parcel")
    }
}

impl Streams {
    #[inline]
    pub fn get(&self, member: MemberId) -> Option<&Stream> {
        self.0.get(usize::from(member.0))?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, member: MemberId) -> Option<&mut Stream> {
        self.0.get_mut(usize::from(member.0))?.as_mut()
    }

    pub fn set(&mut self, member: MemberId, stream: Option<Stream>) {
        let number = usize::from(member.0);
        self.0.resize_with(self.0.len().max(number + 1), || None);
        self.0[number] = stream;
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.0.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.0.iter_mut().flatten()
    }
}
