//! Requests that wait for another's lock. They are kept as they came, and served again, in order,
//! whenever the lock may have been freed.

use std::collections::BTreeMap;
use std::time::Duration;

use larder_engine::Map;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::conversation::Conversation;
use super::fault::{Code, Fault};
use super::wire::{Data, Request};
use crate::connection::{Hangup, Stream};

/// In case the news that a lock is free has been lost.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const WAITING_REQUESTS_MAX: usize = 10_000;
const WAITING_BYTES_MAX: usize = 256 << 20;

#[derive(Default)]
pub struct Waiting {
    /// By the hash of the key.
    queues: BTreeMap<u64, Queue>,
    /// When the first queue is to be tried again.
    pub alarm: Option<Instant>,
    requests: usize,
    bytes: usize,
}

struct Queue {
    due: Instant,
    requests: Vec<Vec<u8>>,
    /// For each, when it began to wait.
    since: Vec<Instant>,
}

impl Waiting {
    /// Keeps a request from overtaking others on its key, and says whether it had to. One that has
    /// been waiting `since` some time goes ahead, unless those before it have another try due.
    #[inline]
    pub fn join_queue(&mut self, key: Data, request: &Request, since: Option<Instant>) -> bool {
        if self.is_empty() {
            return false;
        }
        let (now, queue) = (Instant::now(), self.queues.get(&xxh3_64(key.0)));
        let joins = queue.is_some_and(|queue| since.is_none() || queue.due <= now);
        if joins {
            self.add(key, request, since.unwrap_or(now), now);
        }
        joins
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Without a key, all.
    pub fn wake(&mut self, key: Option<&[u8]>) {
        let hashes = key.map(xxh3_64).map_or(0..=u64::MAX, |hash| hash..=hash);
        for (_, queue) in self.queues.range_mut(hashes) {
            let now = Instant::now();
            (queue.due, self.alarm) = (now, Some(now));
        }
    }

    fn check_room(&self) -> Result<(), Fault> {
        if self.requests >= WAITING_REQUESTS_MAX || self.bytes >= WAITING_BYTES_MAX {
            let message =
                "too many of this client's calls are waiting for locks; make fewer at once";
            return Err(Fault::new(Code::Overload, message));
        }
        Ok(())
    }

    fn add(&mut self, Data(key): Data, request: &Request, since: Instant, due: Instant) {
        let queue = self.queues.entry(xxh3_64(key)).or_insert(Queue {
            due,
            requests: Vec::new(),
            since: Vec::new(),
        });
        queue.due = queue.due.min(due);
        queue.requests.push(request.bytes.into());
        queue.since.push(since);
        self.alarm = Some(self.alarm.map_or(due, |alarm| alarm.min(due)));
        self.requests += 1;
        self.bytes += request.bytes.len();
    }

    fn take_due(&mut self) -> (Vec<Vec<u8>>, Vec<Instant>) {
        let (now, mut requests, mut since) = (Instant::now(), Vec::new(), Vec::new());
        for (_, queue) in self.queues.extract_if(.., |_, queue| queue.due <= now) {
            requests.extend(queue.requests);
            since.extend(queue.since);
        }
        self.alarm = self.queues.values().map(|queue| queue.due).min();
        self.requests -= requests.len();
        self.bytes -= requests.iter().map(Vec::len).sum::<usize>();
        (requests, since)
    }
}

impl<S: Stream> Conversation<'_, S> {
    /// For a request that has just met a lock. If its time is up, it is answered with false.
    pub(super) fn wait_for_lock(
        &mut self,
        request: &Request<'_>,
        map: Map,
        key: Data<'_>,
        since: Option<Instant>,
        patience: Option<Duration>,
    ) -> Result<(), Fault> {
        let now = Instant::now();
        let since = since.unwrap_or(now);
        let left = patience.map_or(RETRY_INTERVAL, |it| it.saturating_sub(now - since));
        if left.is_zero() {
            request.call.reply(&mut self.connection.output, false);
            return Ok(());
        }
        self.session.waiting.check_room()?;
        let locks = self.session.member.locks_of(map)?;
        let due = match self.listeners.watch_locks(locks) {
            // It may have been freed before we listened.
            true => now,
            false => now + left.min(RETRY_INTERVAL),
        };
        self.session.waiting.add(key, request, since, due);
        Ok(())
    }

    pub(super) async fn retry_waiting(&mut self) -> Result<(), Hangup> {
        let (messages, since) = self.session.waiting.take_due();
        let requests = Vec::from_iter(messages.iter().map(|message| Request::new(message)));
        self.serve(&requests, &since).await
    }
}
