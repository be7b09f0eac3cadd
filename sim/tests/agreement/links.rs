//! The peer port.

use std::time::Duration;

use larder_net::cluster::{MemberId, Purpose};
use madsim::time::Instant;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::check;
use crate::world::{PORT, address, pass};

#[test]
fn a_link_carries_frames_and_its_number_rises_across_lives() {
    check(2, async |mut world| {
        world.found(2).await;
        let mut last_number = Default::default();
        for purpose in [Purpose::Stream, Purpose::Calls] {
            let frames = [vec![1; 5 << 20], Vec::new(), vec![2; 3]];
            let sent = frames.clone();
            let dialling = world.on(0, async move |cluster| {
                let mut link = cluster.dial(MemberId(1), purpose).await.unwrap();
                for frame in sent {
                    link.writer.feed(frame.into()).await.unwrap();
                }
                link.writer.flush().await.unwrap();
                link.number
            });
            let number = dialling.await;
            assert!(number > last_number);
            last_number = number;
            let accepting = world.on(1, async move |cluster| {
                let (accepted, mut link) = cluster.accept().await;
                assert_eq!((accepted, link.number), (purpose, number));
                let seat = cluster.table().members[&link.peer].clone();
                assert_eq!(link.peer_incarnation, seat.incarnation);
                assert!(link.reader.next().await.unwrap() == frames[0]);
                assert_eq!(link.reader.next().await.unwrap(), frames[1]);
                assert_eq!(link.reader.next_buffered().unwrap().unwrap(), frames[2]);
                assert!(link.reader.next().await.is_err());
            });
            accepting.await;
            world.start(0);
            world.settle(0..2).await;
        }
    });
}

#[test]
fn a_connection_without_a_proper_hello_is_dropped() {
    check(1, async |mut world| {
        world.found(2).await;
        for sent in [
            &b""[..],
            b"GET / HTTP/1.1\r\n\r\n",
            b"LarderPr\0\x03",
            b"LarderPr\0\x02\x7f\xff\xff\xff",
            b"LarderPr\0\x02\0\0\0\x01\x09",
            b"LarderPr\0\x02\0\0\0\x09\x01",
        ] {
            let talking = world.machines[2].node.spawn(async move {
                let (began, mut received) = (Instant::now(), Vec::new());
                let mut stream = TcpStream::connect(address(0)).await.unwrap();
                if !sent.is_empty() {
                    stream.write_all(sent).await.unwrap();
                    stream.flush().await.unwrap();
                }
                stream.read_to_end(&mut received).await.unwrap();
                assert_eq!(received, b"LarderPr\0\x02");
                assert!(began.elapsed() < Duration::from_millis(1100));
            });
            talking.await.unwrap();
        }
        world.settle(0..2).await;
    });
}

#[test]
fn a_stopped_member_leaves_its_disk_and_its_port() {
    check(5, async |mut world| {
        world.found(3).await;
        world.start(1);
        pass(world.random.within(0..200)).await;
        world.on(0, async |cluster| cluster.stop().await).await;
        let calls = world.machines[0].disk.calls();
        world.settle(1..3).await;
        assert_eq!(world.machines[0].disk.calls(), calls);
        assert!(world.error(0).is_none());
        let binding = async |_| TcpListener::bind(format!("0.0.0.0:{PORT}")).await.is_ok();
        assert!(world.on(0, binding).await);
    });
}
