//! Each protocol, byte for byte, against a member in memory.

mod hazelcast;
mod nifi;
mod redis;

use std::sync::Arc;

use larder_engine::disk::Memory;
use larder_engine::{Options, Store, Timestamp};
use larder_net::listener::Service;
use larder_net::{Member, MemberOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// A running member whose first revision is 1.
fn member() -> Member {
    let options = Options {
        seed: Some(0),
        ..Options::default()
    };
    let store = Store::open(Arc::new(Memory::default()), options, Timestamp::now()).unwrap();
    let member = Member::new(store, MemberOptions::default());
    let running = member.clone();
    tokio::spawn(async move { running.run(std::future::pending()).await });
    member
}

/// Sends all of `sent` through a pipe that holds `pipe_bytes`, and returns all that comes back.
async fn converse(service: &impl Service, sent: &[u8], pipe_bytes: usize) -> Vec<u8> {
    let (client, server) = tokio::io::duplex(pipe_bytes);
    let ((mut reader, mut writer), mut received) = (tokio::io::split(client), Vec::new());
    let send = async {
        // The member may hang up first.
        let _ = writer.write_all(sent).await;
        writer.shutdown().await.unwrap();
    };
    let serve = service.serve(server, ([127, 0, 0, 1], 1).into());
    tokio::join!(send, serve, reader.read_to_end(&mut received))
        .2
        .unwrap();
    received
}

/// Plays a script of requests and their replies twice: all at once, and a byte at a time.
async fn play<S: Service>(service: impl Fn(&Member) -> S, script: &[(&[u8], &[u8])]) {
    let (sent, expected): (Vec<_>, Vec<_>) = script.iter().copied().unzip();
    for pipe_bytes in [1 << 20, 1] {
        let received = converse(&service(&member()), &sent.concat(), pipe_bytes).await;
        let [received, expected] =
            [received, expected.concat()].map(|bytes| bytes.escape_ascii().to_string());
        assert_eq!(received, expected, "through a pipe of {pipe_bytes}");
    }
}
