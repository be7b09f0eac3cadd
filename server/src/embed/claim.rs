//! A session for one acquisition. Closing it releases what it holds and ends its wait alike, so a
//! guard, or a future that is dropped half way, has one thing to do whatever has become of its call.

use larder_net::cp::{Call, Caller, Failure, SessionId};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{Error, Host};

pub struct Claim {
    pub host: Host,
    session: SessionId,
    heartbeats: JoinHandle<()>,
}

impl Claim {
    pub async fn open(host: &Host) -> Result<Self, Error> {
        let options = &host.member.options().objects;
        let (lifetime, interval) = (options.session_lifetime, options.heartbeat_interval());
        let owner = &format!("embedded in process {}", std::process::id());
        let opened = host.call(Call::OpenSession { owner, lifetime }).await?;
        let (session, objects) = (SessionId(opened.number()), host.member.objects().clone());
        let heartbeats = host.runtime.spawn(async move {
            sleep(interval).await;
            while objects.call(Call::Heartbeat(session)).await != Err(Failure::SessionEnded) {
                sleep(interval).await;
            }
        });
        Ok(Self {
            host: host.clone(),
            session,
            heartbeats,
        })
    }

    pub fn to_acquire(&self) -> Caller {
        self.caller(0)
    }

    pub fn to_release(&self) -> Caller {
        self.caller(1)
    }

    pub async fn confirm(&self) -> Result<(), Error> {
        (self.host.call(Call::Heartbeat(self.session)).await).map(drop)
    }

    /// A uid need only be unique in its session.
    fn caller(&self, uid: u128) -> Caller {
        Caller {
            session: Some(self.session),
            thread: 0,
            uid,
        }
    }
}

/// If the call fails, the session expires.
impl Drop for Claim {
    fn drop(&mut self) {
        self.heartbeats.abort();
        (self.host.member.objects()).submit(Call::CloseSession(self.session), drop);
    }
}
