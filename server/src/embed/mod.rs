//! The member of a program that embeds one. It is `larder serve` on a thread of that program.

mod cells;
mod claim;
mod config;
mod error;
mod latch;
mod lock;
mod map;
mod semaphore;
mod topic;

use std::net::SocketAddr;
use std::sync::Arc;

use larder_net::Member;
use larder_net::cp::{Call, Outcome};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

pub use self::cells::{Counter, Reference};
pub use self::config::Config;
pub use self::error::Error;
pub use self::latch::Latch;
pub use self::lock::{Lock, LockGuard};
pub use self::map::Map;
pub use self::semaphore::{Permits, Semaphore};
pub use self::topic::{Subscription, Topic};
use crate::serve;
use crate::settings::Door;

/// A running member. Dropping it begins a [stop](Self::stop), and does not wait for it.
///
/// What it hands out is cheap to clone, and may be used from any task. Each kind of object has its
/// own names, and an object appears when it is first used.
pub struct Larder {
    host: Host,
    addresses: Vec<(Door, SocketAddr)>,
    stopper: Stopper,
    ended: oneshot::Receiver<Result<(), Error>>,
}

#[derive(Clone)]
struct Host {
    member: Member,
    /// The member's own, which a busy program cannot hold up.
    runtime: Handle,
}

/// One of the shared objects.
#[derive(Clone)]
struct Named {
    host: Host,
    name: Arc<str>,
}

/// Stands for SIGTERM when it is dropped.
struct Stopper(watch::Sender<usize>);

impl Larder {
    /// Returns once the member serves. In a cluster it waits for the others as long as that takes,
    /// and stops again if the future is dropped.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let settings = config.into_settings()?;
        let (stopper, signals) = watch::channel(0);
        let stopper = Stopper(stopper);
        let ((tell_ready, ready), (tell_ended, ended)) = (oneshot::channel(), oneshot::channel());
        let on_ready = |member: &Member, addresses: &[_]| {
            let (member, runtime) = (member.clone(), Handle::current());
            _ = tell_ready.send((Host { member, runtime }, addresses.to_vec()));
        };
        let living = move || {
            let runtime = serve::runtime(settings.threads);
            let ending =
                runtime.and_then(|it| it.block_on(serve::run(settings, signals, on_ready)));
            _ = tell_ended.send(ending.map_err(Error::failed));
        };
        let thread = std::thread::Builder::new().name("larder".into());
        thread.spawn(living).map_err(Error::failed)?;
        match ready.await {
            Ok((host, addresses)) => Ok(Self {
                host,
                addresses,
                stopper,
                ended,
            }),
            Err(_) => Err(ending_of(ended)
                .await
                .err()
                .unwrap_or(Error::failed("it has stopped"))),
        }
    }

    /// Hands over to the other members, and closes the files. An error says why the member had
    /// ended by itself. The directory is free once all that the member handed out is dropped too.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stopper);
        ending_of(self.ended).await
    }

    /// Where a port listens, if it is on. Its name is that of its setting, such as `"redis"`.
    pub fn address(&self, port: &str) -> Option<SocketAddr> {
        let found = self.addresses.iter().find(|(door, _)| door.name() == port);
        found.map(|&(_, address)| address)
    }

    /// A map of bytes to bytes. `nifi` and `redis-0` are the maps of those protocols.
    pub fn map(&self, name: &str) -> Result<Map, Error> {
        Map::open(&self.host.member, name)
    }

    /// A topic, which Redis's clients know as a channel.
    pub fn topic(&self, name: &str) -> Topic {
        Topic::new(&self.host.member, name)
    }

    /// A counter, which Hazelcast's clients know as an `IAtomicLong`.
    pub fn counter(&self, name: &str) -> Counter {
        Counter(self.named(name))
    }

    /// One small value, or none.
    pub fn reference(&self, name: &str) -> Reference {
        Reference(self.named(name))
    }

    /// A lock, which Hazelcast's clients know as a `FencedLock`.
    pub fn lock(&self, name: &str) -> Lock {
        Lock(self.named(name))
    }

    /// A semaphore, which Hazelcast's clients know as an `ISemaphore`.
    pub fn semaphore(&self, name: &str) -> Semaphore {
        Semaphore(self.named(name))
    }

    /// A latch, which Hazelcast's clients know as an `ICountDownLatch`.
    pub fn latch(&self, name: &str) -> Latch {
        Latch(self.named(name))
    }

    fn named(&self, name: &str) -> Named {
        let (host, name) = (self.host.clone(), name.into());
        Named { host, name }
    }
}

impl Host {
    async fn call(&self, call: Call<'_>) -> Result<Outcome, Error> {
        Ok(self.member.objects().call(call).await?)
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.0.send_replace(1);
    }
}

async fn ending_of(ended: oneshot::Receiver<Result<(), Error>>) -> Result<(), Error> {
    (ended.await).unwrap_or_else(|_| Err(Error::failed("its thread has panicked")))
}
