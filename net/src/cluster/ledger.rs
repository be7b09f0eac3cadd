//! The state in memory, and the one task that saves it.
//!
//! Each save takes the whole state at one moment, so the disk never holds a change without those
//! made before it, and a change that promises nothing can wait for the next save.

use std::sync::Arc;

use larder_engine::disk::Disk;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::ClusterError;
use super::file::ClusterFile;
use super::state::{Mark, State};
use crate::member::off_thread;

/// Dropped without a call if the save fails or the member stops.
type Waiter = Box<dyn FnOnce() + Send>;

pub struct Ledger {
    state: Mutex<State>,
    saved_mark: Mutex<Mark>,
    /// None once nothing more will be saved.
    waiters: Mutex<Option<Vec<Waiter>>>,
    wanted: Notify,
}

impl Ledger {
    pub fn new(state: State) -> Self {
        Self {
            saved_mark: state.mark.into(),
            state: state.into(),
            waiters: Some(Vec::new()).into(),
            wanted: Notify::new(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Only this may be shown to peers: a crash must not leave the member behind its own word.
    pub fn saved_mark(&self) -> Mark {
        *self.saved_mark.lock()
    }

    /// Calls `then` once every change made so far is on disk.
    pub fn save_then(&self, then: impl FnOnce() + Send + 'static) {
        if let Some(waiters) = &mut *self.waiters.lock() {
            waiters.push(Box::new(then));
            self.wanted.notify_one();
        }
    }

    /// Whether every change made so far is on disk. If not, it never will be.
    #[must_use]
    pub async fn save(&self) -> bool {
        let (done, saved) = oneshot::channel();
        self.save_then(move || _ = done.send(()));
        saved.await.is_ok()
    }

    /// A stop waits for the save under way, so that nothing writes to the disk after it. A lone
    /// member has no `file` until its first save.
    pub async fn keep_saving(
        &self,
        disk: Arc<dyn Disk>,
        mut file: Option<ClusterFile>,
        stop: &CancellationToken,
        fail: impl FnOnce(ClusterError),
    ) {
        while stop
            .run_until_cancelled(self.wanted.notified())
            .await
            .is_some()
        {
            let waiters = self.waiters.lock().replace(Vec::new()).unwrap_or_default();
            if waiters.is_empty() {
                continue;
            }
            let state = self.state().clone();
            let (mark, disk) = (state.mark, disk.clone());
            let saving = move || match file {
                Some(mut file) => file.save(&state).map(|()| file),
                None => ClusterFile::create(disk, &state),
            };
            match off_thread(saving).await {
                Ok(saved) => file = Some(saved),
                Err(error) => {
                    fail(error);
                    break;
                }
            }
            *self.saved_mark.lock() = mark;
            waiters.into_iter().for_each(|waiter| waiter());
        }
        self.waiters.lock().take();
    }
}
