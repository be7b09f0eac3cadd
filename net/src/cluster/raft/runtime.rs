//! openraft's view of tokio. Its own adapter names the real tokio, which a simulation replaces.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use openraft::rt::{self, OptionalSend, OptionalSync, RecvError, SendError, TryRecvError};
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot, watch};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Sleep, sleep};

#[derive(Debug)]
pub struct Tokio;

/// Lets us implement openraft's traits for one of tokio's types.
pub struct Ours<T>(T);

pub struct Timeout<F> {
    work: Pin<Box<F>>,
    deadline: Pin<Box<Sleep>>,
}

#[derive(Debug, thiserror::Error)]
#[error("timed out")]
pub struct TimedOut;

impl rt::AsyncRuntime for Tokio {
    type JoinError = JoinError;
    type JoinHandle<T: OptionalSend + 'static> = JoinHandle<T>;
    type Sleep = Sleep;
    type Instant = Instant;
    type TimeoutError = TimedOut;
    type Timeout<R, F: Future<Output = R> + OptionalSend> = Timeout<F>;
    type ThreadLocalRng = rand::rngs::ThreadRng;
    type Mpsc = Self;
    type Watch = Self;
    type Oneshot = Self;
    type Mutex<T: OptionalSend + 'static> = Ours<Mutex<T>>;

    fn spawn<F>(future: F) -> JoinHandle<F::Output>
    where
        F: Future + OptionalSend + 'static,
        F::Output: OptionalSend + 'static,
    {
        tokio::spawn(future)
    }

    fn sleep(duration: Duration) -> Sleep {
        sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Sleep {
        sleep(deadline.saturating_duration_since(Instant::now()))
    }

    fn timeout<R, F: Future<Output = R> + OptionalSend>(limit: Duration, work: F) -> Timeout<F> {
        Timeout {
            work: Box::pin(work),
            deadline: Box::pin(sleep(limit)),
        }
    }

    fn timeout_at<R, F: Future<Output = R> + OptionalSend>(at: Instant, work: F) -> Timeout<F> {
        Self::timeout(at.saturating_duration_since(Instant::now()), work)
    }

    fn is_panic(error: &JoinError) -> bool {
        error.is_panic()
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        rand::rng()
    }

    fn new(_threads: usize) -> Self {
        Self
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, _future: F) -> T {
        unreachable!("openraft blocks only in its own tests")
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, TimedOut>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.work.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.deadline.as_mut().poll(context).map(|()| Err(TimedOut)),
        }
    }
}

impl<T: Clone> Clone for Ours<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl rt::Mpsc for Tokio {
    type Sender<T: OptionalSend> = Ours<mpsc::Sender<T>>;
    type Receiver<T: OptionalSend> = Ours<mpsc::Receiver<T>>;
    type WeakSender<T: OptionalSend> = Ours<mpsc::WeakSender<T>>;

    fn channel<T: OptionalSend>(buffer: usize) -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = mpsc::channel(buffer);
        (Ours(sender), Ours(receiver))
    }
}

impl<T: OptionalSend> rt::MpscSender<Tokio, T> for Ours<mpsc::Sender<T>> {
    async fn send(&self, message: T) -> Result<(), SendError<T>> {
        let sent = self.0.send(message).await;
        sent.map_err(|error| SendError(error.0))
    }

    fn downgrade(&self) -> Ours<mpsc::WeakSender<T>> {
        Ours(self.0.downgrade())
    }
}

impl<T: OptionalSend> rt::MpscWeakSender<Tokio, T> for Ours<mpsc::WeakSender<T>> {
    fn upgrade(&self) -> Option<Ours<mpsc::Sender<T>>> {
        self.0.upgrade().map(Ours)
    }
}

impl<T: OptionalSend> rt::MpscReceiver<T> for Ours<mpsc::Receiver<T>> {
    fn recv(&mut self) -> impl Future<Output = Option<T>> + OptionalSend {
        self.0.recv()
    }

    fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.0.try_recv().map_err(|error| match error {
            mpsc::error::TryRecvError::Empty => TryRecvError::Empty,
            mpsc::error::TryRecvError::Disconnected => TryRecvError::Disconnected,
        })
    }
}

impl rt::Watch for Tokio {
    type Sender<T: OptionalSend + OptionalSync> = Ours<watch::Sender<T>>;
    type Receiver<T: OptionalSend + OptionalSync> = Ours<watch::Receiver<T>>;
    type Ref<'a, T: OptionalSend + 'a> = watch::Ref<'a, T>;

    fn channel<T: OptionalSend + OptionalSync>(first: T) -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = watch::channel(first);
        (Ours(sender), Ours(receiver))
    }
}

impl<T: OptionalSend + OptionalSync> rt::WatchSender<Tokio, T> for Ours<watch::Sender<T>> {
    fn send(&self, value: T) -> Result<(), rt::watch::SendError<T>> {
        let sent = self.0.send(value);
        sent.map_err(|error| rt::watch::SendError(error.0))
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        self.0.send_if_modified(modify)
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn subscribe(&self) -> Ours<watch::Receiver<T>> {
        Ours(self.0.subscribe())
    }
}

impl<T: OptionalSend + OptionalSync> rt::WatchReceiver<Tokio, T> for Ours<watch::Receiver<T>> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        self.0.changed().await.map_err(|_| RecvError(()))
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn borrow_and_update(&mut self) -> watch::Ref<'_, T> {
        self.0.borrow_and_update()
    }
}

impl rt::Oneshot for Tokio {
    type Sender<T: OptionalSend> = Ours<oneshot::Sender<T>>;
    type Receiver<T: OptionalSend> = oneshot::Receiver<T>;
    type ReceiverError = oneshot::error::RecvError;

    fn channel<T: OptionalSend>() -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Ours(sender), receiver)
    }
}

impl<T: OptionalSend> rt::OneshotSender<T> for Ours<oneshot::Sender<T>> {
    fn send(self, value: T) -> Result<(), T> {
        self.0.send(value)
    }
}

impl<T: OptionalSend + 'static> rt::Mutex<T> for Ours<Mutex<T>> {
    type Guard<'a> = MutexGuard<'a, T>;

    fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    fn lock(&self) -> impl Future<Output = MutexGuard<'_, T>> + OptionalSend {
        self.0.lock()
    }
}
