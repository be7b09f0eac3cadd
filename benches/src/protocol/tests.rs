//! Each checker must accept the one right reply, and no other.

use super::*;
use crate::generator::data::{Key, Values};

const VALUE_BYTES: u32 = 64;

/// How a protocol writes each kind of reply.
struct Replies {
    stored: &'static [u8],
    not_stored: &'static [u8],
    absent: &'static [u8],
    around_value: [&'static [u8]; 2],
}

#[test]
fn the_nifi_checker_accepts_only_the_right_reply() {
    let replies = Replies {
        stored: b"\x01",
        not_stored: b"\0",
        absent: b"\0\0\0\0",
        around_value: [b"\0\0\0\x40", b""],
    };
    accepts_only_the_right_reply(&Nifi::new(VALUE_BYTES), &replies);
}

#[test]
fn the_resp_checker_accepts_only_the_right_reply() {
    let replies = Replies {
        stored: b"+OK\r\n",
        not_stored: b"$-1\r\n",
        absent: b"$-1\r\n",
        around_value: [b"$64\r\n", b"\r\n"],
    };
    accepts_only_the_right_reply(&Resp::new(VALUE_BYTES), &replies);
}

#[test]
fn the_hazelcast_checker_accepts_only_the_right_reply() {
    let (ports, owners) = (vec![0], vec![0]);
    let codec = Hazelcast::new(Partitions { ports, owners }, VALUE_BYTES);
    let values = Values::new(VALUE_BYTES);
    let value = values.of(Key::numbered(1));
    let head = |flags: u8, method: u8| {
        [
            &[19, 0, 0, 0, 0, flags, 1, method, 1, 0][..],
            &7_u64.to_le_bytes(),
            &[0],
        ]
        .concat()
    };
    let blob = b"\x52\0\0\0\0\x20\0\0\0\0\xff\xff\xff\xf4\0\0\0\x40";
    let found = |method| [&head(0xc0, method)[..], blob, &value.tag, value.body].concat();
    let absent = |method| [&head(0xc0, method)[..], b"\x06\0\0\0\0\x24"].concat();
    for (op, right, wrong) in [
        (Op::Get, found(0x02), absent(0x02)),
        (Op::Put, head(0xe0, 0x0f), absent(0x0f)),
        (
            Op::PutIfAbsent { present: false },
            absent(0x0e),
            found(0x0e),
        ),
        (Op::PutIfAbsent { present: true }, found(0x0e), absent(0x0e)),
    ] {
        tells_apart(&codec, op, value, &right, &wrong);
    }
}

fn accepts_only_the_right_reply(codec: &impl Codec, replies: &Replies) {
    let values = Values::new(VALUE_BYTES);
    let [value, other_value] = [1, 2].map(|number| values.of(Key::numbered(number)));
    let [before, after] = replies.around_value;
    let [found, found_other] =
        [value, other_value].map(|value| [before, &value.tag, value.body, after].concat());
    let (found, found_other) = (&found[..], &found_other[..]);
    let (stored, not_stored, absent) = (replies.stored, replies.not_stored, replies.absent);

    for (op, right, wrong) in [
        (Op::Get, found, absent),
        (Op::Get, found, found_other),
        (Op::Put, stored, not_stored),
        (Op::PutIfAbsent { present: false }, stored, not_stored),
        (Op::PutIfAbsent { present: true }, not_stored, stored),
        (Op::GetAndPutIfAbsent { present: false }, absent, found),
        (Op::GetAndPutIfAbsent { present: true }, found, absent),
    ] {
        tells_apart(codec, op, value, right, wrong);
    }
}

fn tells_apart(codec: &impl Codec, op: Op, value: Value, right: &[u8], wrong: &[u8]) {
    let check = |input: &[u8]| codec.check(7, op, value, input);
    let bytes = right.len();
    assert_eq!(check(right), Verdict::Right { bytes }, "{op:?}");
    assert_eq!(check(&[right, wrong].concat()), Verdict::Right { bytes });
    assert_eq!(check(wrong), Verdict::Wrong, "{op:?}");
    for at in 0..bytes {
        assert_eq!(check(&right[..at]), Verdict::Incomplete, "{op:?} at {at}");
        let mut damaged = right.to_vec();
        damaged[at] ^= 1;
        assert_eq!(check(&damaged), Verdict::Wrong, "{op:?} at {at}");
    }
}
