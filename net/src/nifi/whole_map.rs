//! The requests that walk a whole map. They go a page at a time, so other clients are not held
//! up. Each reply opens with a count, so it is gathered before any of it is sent.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BufMut;
use larder_engine::{Cursor, Map};

use crate::connection::{BATCH_REQUESTS_MAX, Connection, Hangup, Stream};
use crate::member::off_thread;
use crate::op::{Action, Op};
use crate::pattern::Pattern;

/// Leaves time for the removals before NiFi stops waiting, after 30 s.
const MATCHING_DEADLINE: Duration = Duration::from_secs(15);

pub async fn key_set<S: Stream>(connection: &mut Connection<S>, map: Map) -> Result<(), Hangup> {
    let (mut cursor, mut count, mut blobs) = (Some(Cursor::default()), 0, Vec::new());
    while let Some(keys) = connection.next_keys(map, &mut cursor).await? {
        count += keys.len();
        keys.iter().for_each(|key| put_blob(&mut blobs, key));
    }
    connection.output.put_u32(count as u32);
    connection.output.append(&mut blobs);
    Ok(())
}

pub async fn remove_by_pattern<S: Stream>(
    connection: &mut Connection<S>,
    map: Map,
    pattern: &[u8],
    fetch: bool,
) -> Result<(), Hangup> {
    let keys = matching_keys(connection, map, pattern).await?;
    let delete = if fetch {
        Action::delete().fetching()
    } else {
        Action::delete()
    };
    let (mut count, mut blobs) = (0, Vec::new());
    for keys in keys.chunks(BATCH_REQUESTS_MAX) {
        let ops: Vec<_> = keys
            .iter()
            .map(|key| Op::Key(map.key(key), delete.clone()))
            .collect();
        connection.execute(&ops).await;
        for (op, key) in ops.iter().filter_map(Op::key).enumerate() {
            count += u64::from(connection.outcomes.list[op].report()?.applied);
            if let Some(value) = connection.value(op).await? {
                put_blob(&mut blobs, key.bytes());
                put_blob(&mut blobs, &value);
            }
        }
    }
    if fetch {
        connection.output.put_u32(count as u32);
        connection.output.append(&mut blobs);
    } else {
        connection.output.put_u64(count);
    }
    Ok(())
}

/// All are found before any is removed, so that a pattern that proves too costly removes none.
async fn matching_keys<S: Stream>(
    connection: &mut Connection<S>,
    map: Map,
    pattern: &[u8],
) -> Result<Vec<Vec<u8>>, Hangup> {
    let pattern = pattern.to_vec();
    let pattern = Arc::new(
        off_thread(move || Pattern::decode(&pattern))
            .await
            .map_err(Hangup::Malformed)?,
    );
    let (mut cursor, mut matching, started) = (Some(Cursor::default()), Vec::new(), Instant::now());
    while let Some(keys) = connection.next_keys(map, &mut cursor).await? {
        let pattern = pattern.clone();
        let passed = off_thread(move || {
            let tried = keys.into_iter().map(|key| {
                if started.elapsed() > MATCHING_DEADLINE {
                    return Err("its pattern takes too long on this map; simplify it".into());
                }
                Ok(pattern.matches(&key)?.then_some(key))
            });
            tried
                .filter_map(Result::transpose)
                .collect::<Result<Vec<_>, String>>()
        });
        matching.extend(passed.await.map_err(Hangup::Malformed)?);
    }
    Ok(matching)
}

fn put_blob(output: &mut Vec<u8>, bytes: &[u8]) {
    output.put_u32(bytes.len() as u32);
    output.put_slice(bytes);
}
