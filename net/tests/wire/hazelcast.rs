//! What no stock client sends: fragments, odd lengths and calls out of turn. `compat/hazelcast`
//! has the rest.

use larder_net::hazelcast::{Hazelcast, HazelcastOptions};

use super::{converse, member};

const WHOLE: u16 = 0xC000;
const FINAL: u16 = 0x2000;
const NULL: u16 = 0x0400;

const GET: u16 = 0x0102;
const SET: u16 = 0x010F;
const LOCK: u16 = 0x0110;
const UNLOCK: u16 = 0x0113;
const PING: u16 = 0x000B;

type Frames = Vec<(u16, Vec<u8>)>;

fn blob(text: &str) -> Vec<u8> {
    [&[0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xF4], text.as_bytes()].concat()
}

/// On the map `jars`.
fn call(method: u16, correlation: i64, numbers: &[i64], texts: &[&str]) -> Frames {
    let mut first = (i32::from(method) << 8).to_le_bytes().to_vec();
    first.extend(correlation.to_le_bytes());
    first.extend([0xFF; 4]);
    first.extend(numbers.iter().flat_map(|it| it.to_le_bytes()));
    let mut frames = vec![(WHOLE, first), (0, b"jars".to_vec())];
    frames.extend(texts.iter().map(|text| (0, blob(text))));
    frames
}

fn bytes(mut frames: Frames) -> Vec<u8> {
    frames.last_mut().unwrap().0 |= FINAL;
    let each = frames.into_iter().map(|(flags, content)| {
        let length = 6 + content.len() as u32;
        [&length.to_le_bytes()[..], &flags.to_le_bytes(), &content].concat()
    });
    each.flatten().collect()
}

fn authentication() -> Vec<u8> {
    let ones = i64::from_le_bytes([1; 8]);
    bytes(call(0x0001, 0, &[ones; 3], &[]))
}

/// Each reply but that to the authentication, as its correlation id and its gist.
async fn replies(sent: &[Vec<u8>], pipe_bytes: usize) -> Vec<String> {
    let options = HazelcastOptions {
        host: "here".into(),
        port: 1,
        backups: 2,
    };
    let service = Hazelcast::new(&member(), options).unwrap();
    let received = converse(
        &service,
        &[b"CP2".to_vec(), sent.concat()].concat(),
        pipe_bytes,
    )
    .await;

    let (mut rest, mut frames, mut replies) = (&received[..], Vec::new(), Vec::new());
    while let [a, b, c, d, low, high, ..] = *rest {
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        let flags = u16::from_le_bytes([low, high]);
        frames.push((flags, &rest.split_off(..length).unwrap()[6..]));
        if flags & FINAL != 0 {
            replies.push(gist(&std::mem::take(&mut frames)));
        }
    }
    replies.retain(|reply| !reply.starts_with("0 "));
    replies
}

fn gist(frames: &[(u16, &[u8])]) -> String {
    let (kind, correlation) = (&frames[0].1[..4], frames[0].1[4]);
    let gist = match frames {
        [_, _, _, (_, code), _, (_, message), ..] if kind == [0; 4] => {
            format!("error {}: {}", code[0], message.escape_ascii())
        }
        [_, (flags, _)] if flags & NULL != 0 => "null".into(),
        [_, (_, value)] => value[8..].escape_ascii().to_string(),
        _ => "done".into(),
    };
    format!("{correlation} {gist}")
}

#[tokio::test]
async fn fragments_are_joined_whatever_comes_between_them() {
    let fragment =
        |flags, frames: &[(u16, Vec<u8>)]| bytes([&[(flags, vec![7; 8])], frames].concat());
    let set = call(SET, 2, &[0, -1], &["jam", "plum"]);
    let sent = [
        authentication(),
        fragment(0x8000, &set[..2]),
        bytes(call(GET, 1, &[0], &["jam"])),
        fragment(0, &set[2..3]),
        fragment(0x4000, &set[3..]),
        bytes(call(GET, 3, &[0], &["jam"])),
    ];
    for pipe_bytes in [1 << 20, 1] {
        assert_eq!(
            replies(&sent, pipe_bytes).await,
            ["1 null", "2 done", "3 plum"]
        );
    }
}

#[tokio::test]
async fn fields_that_a_later_version_appends_are_ignored() {
    let sent = [
        authentication(),
        bytes(call(SET, 1, &[0, -1, 9, 9], &["jam", "plum", "more"])),
        bytes(call(GET, 2, &[], &["jam"])),
    ];
    assert_eq!(replies(&sent, 1 << 20).await, ["1 done", "2 plum"]);
}

#[tokio::test]
async fn every_method_gets_an_answer_and_the_connection_lasts() {
    let methods = (0..=0x25).flat_map(|service| (0..0x50).map(move |it| service << 8 | it));
    let methods = Vec::from_iter(methods.filter(|&it| !matches!(it, 0x0001..=0x0003)));
    for methods in methods.chunks(200) {
        let mut sent = vec![authentication()];
        for (correlation, &method) in (1..).zip(methods) {
            // Without its name, no call on a whole map is left running when the input ends.
            sent.push(bytes(call(method, correlation, &[], &[])[..1].to_vec()));
        }
        assert_eq!(replies(&sent, 1 << 20).await.len(), methods.len());
    }
}

#[tokio::test]
async fn a_call_before_authentication_ends_the_connection() {
    let sent = [
        bytes(call(GET, 1, &[0], &["jam"])),
        authentication(),
        bytes(call(PING, 2, &[], &[])),
    ];
    assert_eq!(
        replies(&sent, 1 << 20).await,
        ["1 error 3: it made a call before it authenticated"]
    );
}

#[tokio::test]
async fn a_message_that_claims_too_much_is_refused_before_it_has_come() {
    let mut start = bytes(call(SET, 1, &[0, -1], &["jam"]));
    let last = start.len() - 6 - blob("jam").len();
    start[last..][..4].copy_from_slice(&i32::MAX.to_le_bytes());
    let refusal = "1 error 23: a message is over the limit of 268435456 bytes; send less at once";
    assert_eq!(
        replies(&[authentication(), start], 1 << 20).await,
        [refusal]
    );
}

/// The second write once overtook the first, which then overwrote it.
#[tokio::test]
async fn writes_that_wait_for_a_lock_keep_their_order() {
    let (holder, writer) = (1, 2);
    let sent = [
        authentication(),
        bytes(call(LOCK, 1, &[holder, -1, 1], &["jam"])),
        bytes(call(SET, 2, &[writer, -1], &["jam", "first"])),
        bytes(call(UNLOCK, 3, &[holder, 2], &["jam"])),
        bytes(call(SET, 4, &[writer, -1], &["jam", "second"])),
        bytes(call(GET, 5, &[writer], &["jam"])),
    ];
    for pipe_bytes in [1 << 20, 1] {
        let expected = ["1 done", "3 done", "2 done", "4 done", "5 second"];
        assert_eq!(replies(&sent, pipe_bytes).await, expected);
    }
}
