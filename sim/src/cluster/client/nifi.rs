//! The client's side of NiFi's map protocol.

use bytes::BufMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Line, Trouble, decode_value};
use crate::cluster::request::{Answer, Key, Request, Space, pad};

const ACCEPTED: u8 = 0x14;
/// Far more than any client of the simulation stores.
const BLOB_BYTES_MAX: u32 = 16 << 20;

impl Line {
    pub(super) async fn shake_hands(&mut self) -> Result<(), Trouble> {
        self.stream.write_all(b"NiFi\0\0\0\x03").await?;
        match self.stream.read_u8().await? {
            ACCEPTED => Ok(()),
            other => Err(Trouble::mismatch(format!("{other} answered a handshake"))),
        }
    }

    pub(super) fn put_nifi(&self, key: &Key, request: &Request, into: &mut Vec<u8>) {
        assert_eq!(key.space, Space::Spread, "NiFi's protocol has one map");
        let name = match request {
            Request::Get => "fetch",
            Request::Exists => "containsKey",
            Request::Set(_) => "put",
            Request::Delete => "remove",
            Request::PutIfAbsent(_) => "getAndPutIfAbsent",
            Request::Replace { .. } => "replace",
            other => panic!("NiFi's protocol lacks {other:?}"),
        };
        put_name(name, into);
        put_blob(key.name.as_bytes(), into);
        if let Request::Replace { .. } = request {
            into.put_i64(self.revision);
        }
        if let Some(value) = request.value() {
            put_blob(&pad(value), into);
        }
    }

    pub(super) async fn take_nifi(&mut self, request: &Request) -> Result<Answer, Trouble> {
        if *request == Request::Get {
            self.revision = self.stream.read_i64().await?;
        }
        if let Request::Get | Request::PutIfAbsent(_) = request {
            let blob = self.take_blob().await?;
            let value = (!blob.is_empty()).then(|| decode_value(&blob));
            return Ok(Answer::Value(value.transpose()?));
        }
        match (request, self.stream.read_u8().await?) {
            (Request::Set(_), 1) => Ok(Answer::Done),
            (Request::Set(_), byte) | (_, byte @ 2..) => {
                Err(Trouble::mismatch(format!("{byte} answered {request:?}")))
            }
            (_, byte) => Ok(Answer::Flag(byte == 1)),
        }
    }

    pub(super) async fn key_set(&mut self) -> Result<Vec<Vec<u8>>, Trouble> {
        let (mut request, mut keys) = (Vec::new(), Vec::new());
        put_name("keySet", &mut request);
        self.stream.write_all(&request).await?;
        for _ in 0..self.stream.read_u32().await? {
            keys.push(self.take_blob().await?);
        }
        Ok(keys)
    }

    async fn take_blob(&mut self) -> Result<Vec<u8>, Trouble> {
        let len = self.stream.read_u32().await?;
        if len > BLOB_BYTES_MAX {
            return Err(Trouble::mismatch(format!("a reply claims {len} bytes")));
        }
        let mut bytes = vec![0; len as usize];
        self.stream.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
}

fn put_name(name: &str, into: &mut Vec<u8>) {
    into.put_u16(name.len() as u16);
    into.put_slice(name.as_bytes());
}

fn put_blob(bytes: &[u8], into: &mut Vec<u8>) {
    into.put_u32(bytes.len() as u32);
    into.put_slice(bytes);
}
