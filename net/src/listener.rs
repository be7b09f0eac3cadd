//! Accepting clients.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use crate::connection::{Hangup, Stream};
use crate::op::Refusal;

/// Out of file descriptors, accepting fails at once until a client leaves.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// A protocol, ready to serve the clients of one member.
pub trait Service: Send + Sync + 'static {
    /// What the logs call it.
    fn name(&self) -> &'static str;

    /// What it does for all clients at once, for as long as it accepts them.
    fn keep_house(&self) -> impl Future<Output = Infallible> + Send {
        std::future::pending()
    }

    /// Serves one client until there is a reason to hang up.
    fn serve(&self, stream: impl Stream, client: SocketAddr)
    -> impl Future<Output = Hangup> + Send;
}

/// Serves each client in a task of its own. Drop the future to stop accepting.
pub async fn listen(listener: TcpListener, service: impl Service) {
    let service = Arc::new(service);
    tokio::select! {
        biased;
        _ = service.keep_house() => {}
        _ = accept(listener, &service) => {}
    }
}

async fn accept(listener: TcpListener, service: &Arc<impl Service>) -> Infallible {
    let protocol = service.name();
    loop {
        let accepted = listener.accept().await;
        let (stream, client) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(protocol, %error, "cannot accept a client; if files have run out, raise `ulimit -n`");
                tokio::time::sleep(ACCEPT_RETRY_INTERVAL).await;
                continue;
            }
        };
        // This fails only if the client has already gone, which the first read will show.
        let _ = stream.set_nodelay(true);
        let service = service.clone();
        tokio::spawn(async move {
            match service.serve(stream, client).await {
                Hangup::Left | Hangup::SentElsewhere | Hangup::Refused(Refusal::Stopping) => {}
                reason => tracing::warn!(protocol, %client, "dropped a client: {reason}"),
            }
        });
    }
}
