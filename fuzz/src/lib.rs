//! What the protocol targets share: a member in memory, and a client that says anything.

use std::sync::Arc;

use larder_engine::disk::Memory;
use larder_engine::{Geometry, Options, Store, Timestamp};
use larder_net::listener::Service;
use larder_net::{Member, MemberOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Enough for a large value, and little enough to be quick.
pub const VALUE_BYTES_MAX: usize = 48 << 10;

/// Sends `sent` to a fresh member through a pipe that holds `pipe_bytes`, and returns the replies.
pub fn converse<S: Service>(
    service: impl Fn(&Member) -> S,
    sent: &[u8],
    pipe_bytes: usize,
) -> Vec<u8> {
    let geometry = Geometry::new(64 << 10, 64).unwrap();
    let options = Options {
        geometry,
        seed: Some(0),
        ..Options::default()
    };
    let mut store = Store::open(Arc::new(Memory::default()), options, Timestamp::now()).unwrap();
    while store.do_chore(Timestamp::now()).unwrap() {}
    let options = MemberOptions {
        value_bytes_max: VALUE_BYTES_MAX,
        ..MemberOptions::default()
    };
    let member = Member::new(store, options);
    let service = service(&member);

    let (client, server) = tokio::io::duplex(pipe_bytes);
    let ((mut reader, mut writer), mut received) = (tokio::io::split(client), Vec::new());
    let send = async {
        // The member may hang up first.
        let _ = writer.write_all(sent).await;
        writer.shutdown().await.unwrap();
    };
    let conversation = async {
        let serve = service.serve(server, ([127, 0, 0, 1], 1).into());
        tokio::join!(send, serve, reader.read_to_end(&mut received))
            .2
            .unwrap();
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(async {
        tokio::select! {
            biased;
            stopped = member.run(std::future::pending()) => panic!("the member stopped: {stopped:?}"),
            () = conversation => {}
        }
    });
    received
}
