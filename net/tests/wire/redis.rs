//! `compat/redis` compares every command with a real Redis. These are the cases it cannot.

use larder_net::Member;
use larder_net::redis::{Redis, RedisOptions};
use larder_net::topic::By;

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

/// The replies to some lines, each of which may be a long one.
async fn replies(member: &Member, lines: &[&[&str]]) -> String {
    let bulk = |word: &&str| format!("${}\r\n{word}\r\n", word.len());
    let requests = lines.iter().map(|words| {
        format!(
            "*{}\r\n{}",
            words.len(),
            words.iter().map(bulk).collect::<String>()
        )
    });
    let sent: String = requests.collect();
    String::from_utf8(converse(&redis(member), sent.as_bytes(), 1 << 16).await).unwrap()
}

#[tokio::test]
async fn a_transaction_that_would_read_or_list_too_much_writes_nothing() {
    let (member, value) = (member(), "~".repeat(32 << 10));
    let keys: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    let mut fill = vec!["mset", "large", &value];
    fill.extend(keys.iter().flat_map(|key| [key.as_str(), ""]));
    replies(&member, &[&fill]).await;

    let greedy_read = [&["mget"][..], &["large"; 8200]].concat();
    for (greedy, cause) in [
        (&[&greedy_read[..]][..], "a reply of"),
        (&[&["keys", "x"][..]; 51], "at most 100000"),
    ] {
        let (before, after): (&[&[&str]], &[&[&str]]) = (
            &[&["multi"], &["set", "a", "1"]],
            &[&["exec"], &["exists", "a"]],
        );
        let received = replies(&member, &[before, greedy, after].concat()).await;
        assert!(
            received.contains("-EXECABORT") && received.contains(cause),
            "{received:.900}"
        );
        assert!(received.ends_with(":0\r\n"));
    }
}

#[tokio::test]
async fn large_values_are_compared_and_edited_away_from_the_lock() {
    let (one, other) = ("a".repeat(50_000), "b".repeat(50_000));
    let lines: &[&[&str]] = &[
        &["append", "k", &one],
        &["set", "k", "small", "ifeq", &other],
        &["delex", "k", "ifdeq", "0000000000000000"],
        &["set", "k", &other, "ifeq", &one],
        &["delex", "k", "ifne", &one],
    ];
    assert_eq!(
        replies(&member(), lines).await,
        ":50000\r\n$-1\r\n:0\r\n+OK\r\n:1\r\n"
    );
}

#[tokio::test]
async fn a_message_is_held_for_the_writes_after_it_in_its_transaction() {
    let member = member();
    let mailbox = member.mailbox(Default::default());
    member.with_topics(|topics| topics.subscribe(By::Name, b"t", &mailbox));
    let lines: &[&[&str]] = &[
        &["multi"],
        &["publish", "t", "before"],
        &["set", "k", "v"],
        &["publish", "t", "after"],
        &["exec"],
    ];
    assert!(
        replies(&member, lines)
            .await
            .ends_with("*3\r\n:1\r\n+OK\r\n:1\r\n")
    );
    let held_until = Vec::from_iter(
        mailbox
            .take()
            .unwrap()
            .iter()
            .map(|delivery| delivery.observed.0),
    );
    assert!(
        held_until[0] > 0 && held_until[0] == held_until[1],
        "{held_until:?}"
    );
}
