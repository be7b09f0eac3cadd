//! The decoders, for the fuzzer. What they accept must be safe to use.

use std::sync::Arc;

use larder_engine::disk::{Disk, Memory};

use super::file::{self, ClusterFile};
use super::message::{Hello, Reply, Request, Response, Welcome};
use super::{Charter, Table};
use crate::encode;

fn charter() -> Charter {
    Charter {
        id: 1,
        name: "larder".into(),
        seed: 2,
        partitions: 1,
        backups: 1,
    }
}

/// Takes `bytes` as each kind of frame.
pub fn frame(bytes: &[u8]) {
    let charter = charter();
    _ = postcard::from_bytes::<Hello>(bytes);
    if let Ok(Reply {
        welcome: Ok(Welcome::Admitted(charter, applied)),
        ..
    }) = postcard::from_bytes(bytes)
    {
        _ = applied.is_sound(&charter);
    }
    match postcard::from_bytes(bytes) {
        Ok(Request::Raft(request)) => _ = request.is_sound(&charter),
        Ok(Request::Propose(command)) => {
            let mut table = Table::new(2, 1, 1);
            table.apply(&command);
            assert!(charter.fits(&table));
        }
        _ => {}
    }
    if let Ok(Response::Heartbeat {
        newer_table: Some(table),
        ..
    }) = postcard::from_bytes(bytes)
        && charter.fits(&table)
    {
        table
            .members
            .keys()
            .for_each(|&it| _ = table.may_forget(it));
    }
}

/// Takes `bytes` as a whole file, and as the end of a state under a good checksum.
pub fn file(bytes: &[u8]) {
    let founded = [encode(&1_u128), encode(&Some(charter())), bytes.into()].concat();
    for copy in [
        bytes.into(),
        file::encode(bytes, 0),
        file::encode(&founded, 0),
    ] {
        let disk: Arc<dyn Disk> = Arc::new(Memory::default());
        let created = disk.create("cluster", 2 * copy.len() as u64 + 1).unwrap();
        created.write_at(0, &copy).unwrap();
        if let Ok((_, state)) = ClusterFile::open(disk.clone()) {
            let (_, again) = ClusterFile::open(disk).unwrap();
            assert_eq!(again, state);
        }
    }
}
