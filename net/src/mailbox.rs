//! What waits for one subscriber, within a bound.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub trait Mail {
    /// A subscriber further behind than this is dropped, so that it slows and starves nobody.
    const WAITING_BYTES_MAX: usize;

    /// The memory that it takes.
    fn bytes(&self) -> usize;
}

#[derive(Debug)]
pub struct Mailbox<M> {
    /// Tells it from the member's other mailboxes.
    pub(crate) id: u64,
    queue: Mutex<Queue<M>>,
    bell: Arc<Notify>,
}

#[derive(Debug)]
struct Queue<M> {
    mail: VecDeque<M>,
    bytes: usize,
    overflowed: bool,
}

/// The subscriber fell too far behind, and mail was dropped.
#[derive(Debug)]
pub struct Overflowed;

impl<M: Mail> Mailbox<M> {
    /// Mailboxes that one task empties may share a `bell`.
    pub(crate) fn new(id: u64, bell: Arc<Notify>) -> Arc<Self> {
        let queue = Mutex::new(Queue {
            mail: VecDeque::new(),
            bytes: 0,
            overflowed: false,
        });
        Arc::new(Self { id, queue, bell })
    }

    /// Waits until something may have arrived.
    pub async fn arrival(&self) {
        self.bell.notified().await;
    }

    pub fn take(&self) -> Result<VecDeque<M>, Overflowed> {
        let mut queue = self.queue.lock();
        if queue.overflowed {
            return Err(Overflowed);
        }
        queue.bytes = 0;
        Ok(std::mem::take(&mut queue.mail))
    }

    pub(crate) fn deliver(&self, mail: M) {
        let mut queue = self.queue.lock();
        if queue.bytes > M::WAITING_BYTES_MAX {
            (queue.mail, queue.overflowed) = (VecDeque::new(), true);
        } else {
            queue.bytes += mail.bytes();
            queue.mail.push_back(mail);
        }
        drop(queue);
        self.bell.notify_one();
    }
}
