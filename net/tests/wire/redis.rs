//! `compat/redis` compares every command with a real Redis. These are the cases it cannot.

use larder_net::Member;
use larder_net::redis::{Redis, RedisOptions};

use crate::{converse, member, play};

fn redis(member: &Member) -> Redis {
    Redis::new(member, &RedisOptions::default()).unwrap()
}

#[tokio::test]
async fn requests_may_be_cut_anywhere() {
    let script: &[(&[u8], &[u8])] = &[
        (
            b"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$12\r\ntwo\r\nlines\r\n\r\n",
            b"+OK\r\n",
        ),
        (b"*0\r\n\r\n", b""),
        (b"get ''\n", b"$12\r\ntwo\r\nlines\r\n\r\n"),
        (
            b"multi\r\nincr n\r\nmsetnx n 5 m 5\r\nmget n m\r\n",
            b"+OK\r\n+QUEUED\r\n+QUEUED\r\n+QUEUED\r\n",
        ),
        (
            b"*1\r\n$4\r\nexec\r\n",
            b"*3\r\n:1\r\n:0\r\n*2\r\n$1\r\n1\r\n$-1\r\n",
        ),
        (b"quit\r\nping\r\n", b"+OK\r\n"),
    ];
    play(redis, script).await;
}

#[tokio::test]
async fn a_key_that_came_and_went_spoils_a_watch() {
    let script: &[(&[u8], &[u8])] = &[
        (
            b"watch k\nset k v\ndel k\nmulti\nexec\n",
            b"+OK\r\n+OK\r\n:1\r\n+OK\r\n*-1\r\n",
        ),
        (
            b"set k v\nwatch k\nsetnx k w\nmulti\nexec\n",
            b"+OK\r\n+OK\r\n:0\r\n+OK\r\n*0\r\n",
        ),
    ];
    play(redis, script).await;
}

#[tokio::test]
async fn what_is_not_served_says_so_at_once() {
    for (command, family) in [
        ("hset h f v", "hashes"),
        ("BLPOP list 0", "lists"),
        ("sadd s m", "sets"),
        ("xadd s * f v", "streams"),
        ("eval 1 0", "scripts"),
    ] {
        let received = converse(
            &redis(&member()),
            format!("{command}\nping\n").as_bytes(),
            64,
        )
        .await;
        let received = String::from_utf8(received).unwrap();
        assert!(
            received.contains(&format!("does not support {family}")),
            "{received}"
        );
        assert!(
            received.starts_with("-ERR unknown command") && received.ends_with("\r\n+PONG\r\n")
        );
    }
}

#[tokio::test]
async fn a_request_over_a_limit_changes_nothing() {
    let long_key = "k".repeat(larder_engine::KEY_BYTES_MAX + 1);
    let mset = format!(
        "*5\r\n$4\r\nmset\r\n$1\r\na\r\n$0\r\n\r\n${}\r\n{long_key}\r\n$0\r\n\r\n",
        long_key.len()
    );
    let sent = mset + "setrange b 67108864 x\ndbsize\n";
    let received =
        String::from_utf8(converse(&redis(&member()), sent.as_bytes(), 1 << 16).await).unwrap();
    assert_eq!(received.matches("-ERR").count(), 2, "{received}");
    assert!(received.ends_with(":0\r\n"), "{received}");
}
