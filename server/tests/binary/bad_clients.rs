//! A client that misbehaves loses its connection, with one line in the log. Nobody else notices.

use crate::harness::{Member, eventually, folder, redis_request};

fn drops(member: &Member) -> Vec<String> {
    let log = member.log();
    log.lines()
        .filter(|line| line.contains("dropped a client"))
        .map(Into::into)
        .collect()
}

#[test]
fn garbage_and_oversized_lengths_end_only_their_own_connection() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    let mut bystander = member.nifi();
    let cases = [
        ("nifi", &b"GET / HTTP/1.1\r\n\r\n"[..], "handshake"),
        ("nifi", b"\x16\x03\x01\x02\x00", "TLS"),
        (
            "nifi",
            b"NiFi\0\0\0\x03\0\x05a\nb\x1bc",
            "\"a\\nb\\x1bc\" is no operation",
        ),
        (
            "nifi",
            b"NiFi\0\0\0\x03\0\x03get\xff\xff\xff\xff",
            "length -1",
        ),
        (
            "nifi",
            b"NiFi\0\0\0\x03\0\x03put\0\0\0\0\x04\0\0\x01",
            "--max-value-bytes",
        ),
        (
            "nifi",
            b"NiFi\0\0\0\x03\0\x0fremoveByPattern\0\x02(\n",
            "pattern",
        ),
        ("nifi-set", b"NiFi\0\0\0\x01\0\x03get\0\0\0\0", "own port"),
        (
            "redis",
            b"*2\r\n$3\r\nget\r\n$99999999999\r\n",
            "invalid bulk length",
        ),
        ("redis", b"*99999999\r\n", "invalid multibulk length"),
        (
            "redis",
            b"POST / HTTP/1.1\r\nHost: here\r\n\r\nset planted 1\r\n",
            "HTTP",
        ),
    ];
    for (earlier, (door, sent, cause)) in cases.into_iter().enumerate() {
        let mut client = member.connect(door);
        client.send(sent).unwrap();
        client.rest();
        eventually(cause, || {
            drops(&member)
                .get(earlier)
                .is_some_and(|line| line.contains(cause))
        });
        assert!(bystander.ask("put", &[b"jam", b"plum"]).unwrap());
    }
    assert_eq!(
        member.log().lines().count(),
        1 + cases.len(),
        "{}",
        member.log()
    );
    assert_eq!(member.connect("redis").call(&["dbsize"]).unwrap(), "0");
}

#[test]
fn half_a_request_costs_only_the_bytes_sent_and_is_not_waited_for_for_ever() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    let before_kib = member.peak_kib();
    let mut clients = Vec::new();
    for (door, claim) in [
        ("nifi", &b"NiFi\0\0\0\x03\0\x03put\0\0\0\0\x03\xff\0\0"[..]),
        ("redis", b"*999999\r\n$60000000\r\n"),
    ] {
        for _ in 0..100 {
            clients.push(member.connect(door));
            clients
                .last_mut()
                .unwrap()
                .send(&[claim, &[0; 1000]].concat())
                .unwrap();
        }
    }
    clients.iter_mut().for_each(|client| _ = client.rest());
    eventually("each is logged", || drops(&member).len() == clients.len());
    assert!(
        drops(&member)
            .iter()
            .all(|line| line.contains("half a request"))
    );
    assert!(member.peak_kib() - before_kib < 16 << 10);
}

#[test]
fn a_subscriber_and_a_pipeline_that_stop_reading_are_bounded_and_dropped() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    let [mut deaf, mut greedy, mut listener, mut publisher] =
        [(); 4].map(|()| member.connect("redis"));
    let payload = "~".repeat(30_000);
    publisher.call(&["set", "jam", &payload]).unwrap();
    deaf.call(&["subscribe", "news"]).unwrap();
    listener.call(&["subscribe", "news"]).unwrap();

    // Each is owed 600 MB.
    greedy
        .send(&redis_request(&["get", "jam"]).repeat(20_000))
        .unwrap();
    for _ in 0..20_000 {
        assert_ne!(publisher.call(&["publish", "news", &payload]).unwrap(), "0");
        assert!(listener.reply().unwrap().ends_with(&payload));
    }
    eventually("both are dropped", || drops(&member).len() == 2);
    assert!(
        drops(&member)
            .iter()
            .all(|line| line.contains("stopped taking"))
    );
    assert!(member.peak_kib() < 100 << 10, "{} KiB", member.peak_kib());
    assert_eq!(publisher.call(&["publish", "news", "bye"]).unwrap(), "1");
}

#[test]
fn a_client_may_send_a_long_pipeline_before_it_reads() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    let (mut client, text) = (member.connect("redis"), "~".repeat(1000));
    client
        .send(&redis_request(&["echo", &text]).repeat(40_000))
        .unwrap();
    assert!((0..40_000).all(|_| client.reply().unwrap() == text));
}
