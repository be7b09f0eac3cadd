//! Reading what may be on disk without making anyone else wait for it.
//!
//! Asking the kernel whether a page is in memory costs more than a whole read. So a member asks
//! only while it has lately had to wait for the disk.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use bytes::Bytes;
use larder_engine::{Error, LargeValue, Page, Span, Value};

use super::Member;
use crate::op::{Fetched, KeyPage, Op, Outcome, Outcomes, Refusal};

/// How long a member stays wary after the last cold page.
const COLD_TICKS: u32 = 50;
/// How long it looks for one after any read from disk, which may have been of something else.
const PROBE_TICKS: u32 = 2;
/// Verifying more than this would hold up the thread's other connections.
const INLINE_VALUE_BYTES_MAX: usize = 1 << 20;

pub struct Coldness {
    blocks_read: AtomicU64,
    ticks_left: AtomicU32,
}

impl Coldness {
    pub fn new(blocks_read: u64) -> Self {
        Self {
            blocks_read: blocks_read.into(),
            ticks_left: 0.into(),
        }
    }

    #[inline]
    pub fn is_cold(&self) -> bool {
        self.ticks_left.load(Ordering::Relaxed) > 0
    }

    pub fn tick(&self, blocks_read: u64) {
        if self.blocks_read.swap(blocks_read, Ordering::Relaxed) != blocks_read {
            self.ticks_left
                .fetch_max(1 + PROBE_TICKS, Ordering::Relaxed);
        }
        if self.is_cold() {
            self.ticks_left.fetch_sub(1, Ordering::Relaxed);
        }
    }

    fn note_cold_page(&self) {
        self.ticks_left.store(COLD_TICKS, Ordering::Relaxed);
    }
}

/// Runs blocking work on a thread that serves no connections.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // A simulated disk takes no time, which would leave none for anything to happen meanwhile.
    #[cfg(madsim)]
    tokio::time::sleep(crate::disk_delay::next()).await;
    #[cfg_attr(
        madsim,
        expect(deprecated, reason = "the simulator runs it as a task, as it should")
    )]
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        // The runtime is going away, and takes this task with it.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        Err(error) => panic!("{error}"),
    }
}

impl Member {
    /// Reads and verifies a large value.
    pub async fn load(&self, value: LargeValue) -> Result<Bytes, Error> {
        let loaded = if value.len() <= INLINE_VALUE_BYTES_MAX && value.span().is_resident() {
            value.load()
        } else {
            let value = value.clone();
            off_thread(move || value.load()).await
        };
        if let Err(Error::Damaged(_)) = loaded {
            self.change(|state| state.store.condemn(&value));
        }
        loaded
    }

    /// The bytes of any value.
    pub async fn bytes_of<'v>(&self, value: &'v Value<'_>) -> Result<Cow<'v, [u8]>, Error> {
        Ok(match value {
            Value::Small(bytes) => Cow::Borrowed(bytes),
            Value::Large(large) => Cow::Owned(self.load(large.clone()).await?.into()),
        })
    }

    /// The bytes that an op fetched.
    pub async fn fetched(&self, outcomes: &Outcomes, op: usize) -> Result<Option<Bytes>, Refusal> {
        Ok(match &outcomes.list[op].report()?.value {
            Some(Fetched::Copied(range)) => Some(Bytes::copy_from_slice(outcomes.copied(range))),
            Some(Fetched::Large(large)) => Some(self.load(large.clone()).await?),
            None => None,
        })
    }

    /// Brings the records that `ops` will look at into memory.
    pub(super) async fn warm(&self, ops: &[Op<'_>]) {
        let mut spans = Vec::new();
        {
            let store = &self.0.state.lock().store;
            ops.iter()
                .filter_map(Op::key)
                .for_each(|key| store.spans_of(key, &mut spans));
        }
        spans.retain(|span| !span.is_resident());
        if spans.is_empty() {
            return;
        }
        self.0.coldness.note_cold_page();
        if let Err(error) = off_thread(move || spans.iter().try_for_each(Span::load)).await {
            // Touching the page would kill the process without a word.
            self.fail(error);
        }
    }

    pub(super) async fn read_pages(&self, ops: &[Op<'_>], outcomes: &mut Outcomes) {
        for (op, outcome) in std::iter::zip(ops, &mut outcomes.list) {
            let (&Op::Scan { values, .. }, Outcome::Page(page)) = (op, &mut *outcome) else {
                continue;
            };
            let page = std::mem::take(page);
            let is_large = values && page.bytes() > INLINE_VALUE_BYTES_MAX;
            let keys = match is_large || self.0.coldness.is_cold() {
                true => off_thread(move || read_page(&page, values)).await,
                false => read_page(&page, values),
            };
            *outcome = keys.map_or_else(
                |error| Outcome::Refused(Box::new(error.into())),
                Outcome::Keys,
            );
        }
    }
}

fn read_page(page: &Page, with_values: bool) -> Result<KeyPage, Error> {
    let (mut keys, mut values, next) = (Vec::new(), Vec::new(), page.next);
    for entry in page.entries() {
        let entry = entry?;
        keys.push(entry.key().to_vec());
        if with_values {
            values.push(entry.value().into_bytes()?.into_owned().into());
        }
    }
    Ok(KeyPage { keys, values, next })
}
