//! The one task that writes the group's files. What is asked for during one save goes in the next.

use std::time::Duration;

use larder_engine::Error;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::files::{Change, Files};
use super::replica::weight_of;
use crate::member::off_thread;

pub const FULL_DISK_RETRY_INTERVAL: Duration = Duration::from_millis(200);
const QUEUED_BYTES_MAX: usize = if cfg!(madsim) { 16 << 10 } else { 32 << 20 };
const TIDY_AFTER: Duration = Duration::from_millis(200);

/// Dropped without a call if the save fails or the member stops.
type Waiter = Box<dyn FnOnce() + Send>;

pub struct Saver {
    /// None once nothing more will be saved.
    queue: Mutex<Option<Queue>>,
    wanted: Notify,
}

#[derive(Default)]
struct Queue {
    changes: Vec<Change>,
    waiters: Vec<Waiter>,
    /// Of the entries among the changes.
    bytes: usize,
}

impl Saver {
    pub fn new() -> Self {
        Self {
            queue: Some(Queue::default()).into(),
            wanted: Notify::new(),
        }
    }

    /// Changes reach the disk in the order in which they are queued. This one promises nothing, so
    /// it waits for the next that does.
    pub fn note(&self, change: Change) {
        if let Some(queue) = &mut *self.queue.lock() {
            if let Change::Append(entries) = &change {
                queue.bytes += entries.iter().map(weight_of).sum::<usize>();
            }
            queue.changes.push(change);
        }
    }

    /// Raft commits on the other voters' disks alone, so nothing else holds up a leader whose own
    /// is full or stalled.
    pub fn is_far_behind(&self) -> bool {
        let queue = self.queue.lock();
        queue.as_ref().is_some_and(|it| it.bytes > QUEUED_BYTES_MAX)
    }

    /// Calls `then` once every change so far is on disk.
    pub fn save_then(&self, then: Waiter) {
        if let Some(queue) = &mut *self.queue.lock() {
            queue.waiters.push(then);
            self.wanted.notify_one();
        }
    }

    /// Whether every change so far is on disk. If not, it never will be.
    #[must_use]
    pub async fn save(&self) -> bool {
        let (done, saved) = oneshot::channel();
        self.save_then(Box::new(move || _ = done.send(())));
        saved.await.is_ok()
    }

    /// `count` is told the number of saves, before any waiter hears of the last.
    pub async fn keep_saving(
        &self,
        files: Files,
        stop: &CancellationToken,
        count: impl Fn(u64),
    ) -> Result<(), Error> {
        let ended = self.save_until(Box::new(files), stop, count).await;
        self.queue.lock().take();
        let files = ended?;
        off_thread(move || files.close()).await
    }

    async fn save_until(
        &self,
        mut files: Box<Files>,
        stop: &CancellationToken,
        count: impl Fn(u64),
    ) -> Result<Box<Files>, Error> {
        let mut is_tidy = true;
        while !stop.is_cancelled() {
            let wanted = stop.run_until_cancelled(self.wanted.notified());
            let is_wanted = match is_tidy {
                true => wanted.await.is_some(),
                false => timeout(TIDY_AFTER, wanted)
                    .await
                    .is_ok_and(|it| it.is_some()),
            };
            if !is_wanted {
                let tidied;
                (files, tidied) = on_disk(files, Files::tidy).await;
                is_tidy = true;
                tidied?;
                continue;
            }
            let Queue {
                changes, waiters, ..
            } = self.take_if_awaited();
            if waiters.is_empty() {
                continue;
            }
            let mut batch = files.prepare(changes);
            loop {
                let committed;
                let commit = move |files: &mut Files| (files.commit(&batch), batch);
                (files, (committed, batch)) = on_disk(files, commit).await;
                match committed {
                    Ok(promises) => break count(promises),
                    Err(Error::Full(_) | Error::Busy) if stop.is_cancelled() => return Ok(files),
                    Err(Error::Full(_) | Error::Busy) => sleep(FULL_DISK_RETRY_INTERVAL).await,
                    Err(error) => return Err(error),
                }
            }
            waiters.into_iter().for_each(|waiter| waiter());
            is_tidy = false;
        }
        Ok(files)
    }

    fn take_if_awaited(&self) -> Queue {
        let mut queue = self.queue.lock();
        let awaited = queue.as_mut().filter(|it| !it.waiters.is_empty());
        awaited.map(std::mem::take).unwrap_or_default()
    }
}

async fn on_disk<T: Send + 'static>(
    mut files: Box<Files>,
    work: impl FnOnce(&mut Files) -> T + Send + 'static,
) -> (Box<Files>, T) {
    off_thread(move || {
        let result = work(&mut files);
        (files, result)
    })
    .await
}
