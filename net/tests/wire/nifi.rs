use larder_net::Member;
use larder_net::nifi::{Cache, Nifi};

use crate::{converse, member, play};

const HANDSHAKE: (&[u8], &[u8]) = (b"NiFi\0\0\0\x03", b"\x14");

fn map(member: &Member) -> Nifi {
    Nifi::new(member, Cache::Map).unwrap()
}

fn blob(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

#[tokio::test]
async fn every_version_is_agreed_or_countered() {
    play(map, &[(b"NiFi\0\0\0\x01", b"\x14")]).await;
    play(
        map,
        &[
            (b"NiFi\0\0\0\x04", b"\x15\0\0\0\x03"),
            (b"\0\0\0\x02", b"\x14"),
        ],
    )
    .await;
    play(
        map,
        &[(
            b"NiFi\0\0\0\0",
            b"\xff\0\x29it proposed version 0; propose 1 or later",
        )],
    )
    .await;
}

#[tokio::test]
async fn an_empty_value_is_an_entry_though_it_reads_like_none() {
    let script: &[(&[u8], &[u8])] = &[
        HANDSHAKE,
        (b"\0\x03get\0\0\0\0", b"\0\0\0\0"),
        (b"\0\x0bputIfAbsent\0\0\0\0\0\0\0\0", b"\x01"),
        (b"\0\x11getAndPutIfAbsent\0\0\0\0\0\0\0\x01v", b"\0\0\0\0"),
        (b"\0\x03get\0\0\0\0", b"\0\0\0\0"),
        (b"\0\x0bcontainsKey\0\0\0\0", b"\x01"),
        (b"\0\x06keySet", b"\0\0\0\x01\0\0\0\0"),
        (b"\0\x06remove\0\0\0\0", b"\x01"),
        (b"\0\x06remove\0\0\0\0", b"\0"),
        (b"\0\x05close", b""),
        (b"\0\x06keySet", b""),
    ];
    play(map, script).await;
}

#[tokio::test]
async fn one_creator_wins_and_no_revision_comes_back() {
    let script: &[(&[u8], &[u8])] = &[
        HANDSHAKE,
        (
            b"\0\x05fetch\0\0\0\x01k",
            b"\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0",
        ),
        (
            b"\0\x07replace\0\0\0\x01k\0\0\0\0\0\0\0\0\0\0\0\x01a",
            b"\x01",
        ),
        (
            b"\0\x07replace\0\0\0\x01k\0\0\0\0\0\0\0\0\0\0\0\x01b",
            b"\0",
        ),
        // The map's own entry in the catalogue took revision 1.
        (b"\0\x05fetch\0\0\0\x01k", b"\0\0\0\0\0\0\0\x02\0\0\0\x01a"),
        (
            b"\0\x07replace\0\0\0\x01k\0\0\0\0\0\0\0\x02\0\0\0\x01c",
            b"\x01",
        ),
        (b"\0\x0cremoveAndGet\0\0\0\x01k", b"\0\0\0\x01c"),
        (
            b"\0\x07replace\0\0\0\x01k\0\0\0\0\0\0\0\x03\0\0\0\x01d",
            b"\0",
        ),
        (b"\0\x03put\0\0\0\x01k\0\0\0\x01e", b"\x01"),
        (b"\0\x05fetch\0\0\0\x01k", b"\0\0\0\0\0\0\0\x05\0\0\0\x01e"),
    ];
    play(map, script).await;
}

#[tokio::test]
async fn requests_for_several_keys_or_for_none() {
    let script: &[(&[u8], &[u8])] = &[
        HANDSHAKE,
        (b"\0\x03put\0\0\0\x02a1\0\0\0\x01x", b"\x01"),
        (b"\0\x03put\0\0\0\x02b1\0\0\0\x01y", b"\x01"),
        (b"\0\x06subMap\0\0\0\0", b""),
        (
            b"\0\x06subMap\0\0\0\x02\0\0\0\x01z\0\0\0\x02b1",
            b"\0\0\0\0\0\0\0\x01y",
        ),
        (b"\0\x15removeByPatternAndGet\0\x01a", b"\0\0\0\0"),
        (
            b"\0\x15removeByPatternAndGet\0\x02a.",
            b"\0\0\0\x01\0\0\0\x02a1\0\0\0\x01x",
        ),
        (b"\0\x0fremoveByPattern\0\x02.*", b"\0\0\0\0\0\0\0\x01"),
        (b"\0\x06keySet", b"\0\0\0\0"),
    ];
    play(map, script).await;
}

#[tokio::test]
async fn the_set_has_one_version_and_three_operations() {
    let script: &[(&[u8], &[u8])] = &[
        (b"NiFi\0\0\0\x03", b"\x15\0\0\0\x01"),
        (b"\0\0\0\x01", b"\x14"),
        (b"\0\x0baddIfAbsent\0\0\0\x01k", b"\x01"),
        (b"\0\x0baddIfAbsent\0\0\0\x01k", b"\0"),
        (b"\0\x08contains\0\0\0\x01k", b"\x01"),
        (b"\0\x06remove\0\0\0\x01k", b"\x01"),
        (b"\0\x08contains\0\0\0\x01k", b"\0"),
        (b"\0\x06keySet", b""),
    ];
    play(|member| Nifi::new(member, Cache::Set).unwrap(), script).await;
}

#[tokio::test]
async fn a_map_of_many_pages_is_listed_and_matched_whole() {
    let mut sent = HANDSHAKE.0.to_vec();
    for key in 10_000..15_000 {
        sent.extend(
            [
                &b"\0\x03put"[..],
                &blob(key.to_string().as_bytes()),
                &blob(b""),
            ]
            .concat(),
        );
    }
    sent.extend(b"\0\x0fremoveByPattern\0\x03.*7\0\x06keySet");
    let received = converse(&map(&member()), &sent, 1 << 16).await;
    let (counts, keys) = received[1 + 5000..].split_at(12);
    assert_eq!(
        counts,
        [&500_u64.to_be_bytes()[..], &4500_u32.to_be_bytes()].concat()
    );
    let mut keys: Vec<_> = keys.chunks(9).map(<[u8]>::to_vec).collect();
    keys.sort();
    let kept = (10_000..15_000).filter(|key| key % 10 != 7);
    assert!(keys == Vec::from_iter(kept.map(|key| blob(key.to_string().as_bytes()))));
}
