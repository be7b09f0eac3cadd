//! The decoders, for the fuzzer. What they accept must be safe to use.

use super::files::Recalled;
use super::links::Message;
use super::machine::Machine;
use super::replica::is_sound;
use super::round::{Batch, BatchId, Round};
use crate::cluster::MemberId;
use crate::encode;

/// Takes `bytes` as a peer's message, as the records on disk, and as rounds of calls.
pub fn take(bytes: &[u8]) {
    if let Ok(Message::Raft(_, request)) = postcard::from_bytes(bytes) {
        is_sound(&request);
    }
    let pieces: Vec<_> = bytes.split(|&it| it == 0xfe).map(Vec::from).collect();
    if let [standing, image, log @ ..] = &pieces[..] {
        Recalled::decode(Some(standing), Some(image), log);
    }

    let (me, mut machine) = (MemberId(0), Machine::default());
    for (count, piece) in (0..).zip(pieces) {
        let id = BatchId {
            count,
            ..BatchId::default()
        };
        let round = postcard::from_bytes(&piece).unwrap_or_else(|_| Round {
            elapsed: std::time::Duration::from_secs(1),
            batches: vec![Batch {
                id,
                calls: piece.into(),
            }],
            ..Round::default()
        });
        machine.apply(&round, 0, &[me].into(), me);
    }
    let copy: Machine = postcard::from_bytes(&encode(&machine)).unwrap();
    assert_eq!(copy.survey(), machine.survey());
}
