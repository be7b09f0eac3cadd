//! The requests that walk a whole map. They go a page at a time, so other clients are not held
//! up. Each reply opens with a count, so it is gathered before any of it is sent.

use bytes::BufMut;
use larder_engine::{Cursor, Map};

use super::pattern::Pattern;
use crate::connection::{Connection, Hangup, Stream};
use crate::op::{Action, Op};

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
    let pattern = Pattern::new(pattern).map_err(Hangup::Malformed)?;
    let delete = if fetch {
        Action::delete().fetching()
    } else {
        Action::delete()
    };
    let (mut cursor, mut count, mut blobs) = (Some(Cursor::default()), 0, Vec::new());
    while let Some(keys) = connection.next_keys(map, &mut cursor).await? {
        let mut ops = Vec::new();
        for key in &keys {
            if pattern.matches(key).map_err(Hangup::Malformed)? {
                ops.push(Op::Key(map.key(key), delete.clone()));
            }
        }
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

fn put_blob(output: &mut Vec<u8>, bytes: &[u8]) {
    output.put_u32(bytes.len() as u32);
    output.put_slice(bytes);
}
