//! The tasks that a member runs for itself: group commit, chores, and a tick.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use larder_engine::{Durability, Error, Flush};
use tokio::time::{Instant, sleep};

use super::{Member, MemberError, off_thread};

const TICK: Duration = Duration::from_millis(50);
/// How long a stop waits for clients to take the replies that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(3);
const GATHERING_ROUNDS_MAX: usize = 8;
/// A flush that is likely to be this small and this quick is not worth waking a thread for.
const INLINE_FLUSH_BYTES_MAX: u64 = if cfg!(madsim) { 128 } else { 1 << 20 };
const INLINE_FLUSH_TIME_MAX: Duration = Duration::from_millis(1);

impl Member {
    /// Runs the member until `stop` is ready or the disk fails, and then closes the store.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<(), MemberError> {
        match &self.0.cluster {
            Some(cluster) => self.run_in(cluster, stop).await,
            None => {
                let stop = async {
                    stop.await;
                    self.objects().step_down().await;
                };
                self.run_store(stop).await
            }
        }
    }

    pub(super) async fn run_store(
        &self,
        stop: impl Future<Output = ()>,
    ) -> Result<(), MemberError> {
        self.objects().start();
        let finished = Arc::new(AtomicBool::new(false));
        let flusher = tokio::spawn(self.clone().flush_until(finished.clone()));
        let tidier = tokio::spawn(self.clone().do_chores_until(finished.clone()));
        tokio::select! {
            biased;
            () = stop => {}
            () = self.objects().failed() => {}
            () = self.tick_while(|| self.is_serving()) => {}
        }

        self.0.stopping.store(true, Ordering::SeqCst);
        let objects_stopped = self.objects().stop().await;
        let stopping_since = Instant::now();
        let owes_replies = || self.0.owed_replies.load(Ordering::SeqCst) > 0;
        self.tick_while(|| owes_replies() && stopping_since.elapsed() < STOP_GRACE)
            .await;

        if let Some(peers) = self.0.peers.get() {
            peers.finished.cancel();
        }
        finished.store(true, Ordering::SeqCst);
        self.0.flush_wanted.notify_one();
        self.0.chore_wanted.notify_one();
        flusher.await.expect("the flusher does not panic");
        tidier.await.expect("chores do not panic");
        if let Some(failure) = self.0.failure.get() {
            return Err(failure.clone().into());
        }
        let member = self.clone();
        off_thread(move || member.0.state.lock().store.close(member.now())).await?;
        Ok(objects_stopped?)
    }

    pub(super) fn fail(&self, error: Error) {
        self.0.failure.get_or_init(|| error);
        self.0.stopping.store(true, Ordering::SeqCst);
        self.0.progress.notify_waiters();
    }

    /// Those who wait look at their deadlines when woken, so that none needs a timer of its own.
    async fn tick_while(&self, goes_on: impl Fn() -> bool) {
        while goes_on() {
            sleep(TICK).await;
            self.0.coldness.tick((self.0.options.blocks_read)());
            if self.0.peers.get().is_some() {
                self.tick_peers();
            }
            self.0.chore_wanted.notify_one();
            self.0.progress.notify_waiters();
        }
    }

    /// Group commit: whatever was written while one flush ran goes together in the next.
    async fn flush_until(self, finished: Arc<AtomicBool>) {
        let mut last_took = Duration::ZERO;
        while !finished.load(Ordering::SeqCst) {
            self.gather().await;
            let flush = self.0.state.lock().store.begin_flush();
            let Some(flush) = flush else {
                self.0.flush_wanted.notified().await;
                continue;
            };
            let timed = |flush: Flush| {
                let started = Instant::now();
                (flush.run(), started.elapsed())
            };
            let flushed;
            (flushed, last_took) = match self.flushes_inline(&flush, last_took) {
                true => timed(flush),
                false => off_thread(move || timed(flush)).await,
            };
            let safe = self.change(|state| {
                let store = &mut state.store;
                store.finish_flush(flushed).map(|()| store.safe())
            });
            match safe {
                Ok(safe) => self.0.safe.store(safe.0, Ordering::Release),
                Err(error) => return self.fail(error),
            }
            self.0.progress.notify_waiters();
            self.0.chore_wanted.notify_one();
        }
    }

    /// Lets requests that have already arrived join the batch. A sync takes as much processor
    /// time as a dozen of them, so fewer and larger batches serve everyone sooner.
    async fn gather(&self) {
        let mut owed_before = 1;
        for _ in 0..GATHERING_ROUNDS_MAX {
            let owed = self.0.owed_replies.load(Ordering::Relaxed);
            if owed <= owed_before {
                break;
            }
            owed_before = owed;
            tokio::task::yield_now().await;
        }
    }

    /// Handing a flush to another thread costs a lone caller a third of a sync. Keeping it holds
    /// up this thread's other connections, so a slow disk always gets a thread of its own. So does
    /// a member of a cluster, which sends the batch to its copies meanwhile.
    fn flushes_inline(&self, flush: &Flush, last_took: Duration) -> bool {
        let is_alone = self.0.owed_replies.load(Ordering::Relaxed) <= 1;
        let is_quick =
            flush.bytes() <= INLINE_FLUSH_BYTES_MAX && last_took <= INLINE_FLUSH_TIME_MAX;
        self.0.peers.get().is_none()
            && is_quick
            && (is_alone || self.0.durability == Durability::Relaxed)
    }

    async fn do_chores_until(self, finished: Arc<AtomicBool>) {
        while !finished.load(Ordering::SeqCst) {
            let chore = self.change(|state| state.store.next_chore(self.now()));
            let Some(chore) = chore else {
                self.0.chore_wanted.notified().await;
                continue;
            };
            let done = off_thread(move || chore.run()).await;
            if let Err(error) = self.change(|state| state.store.finish_chore(done)) {
                return self.fail(error);
            }
            self.0.progress.notify_waiters();
        }
    }
}
