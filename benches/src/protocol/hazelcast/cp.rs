//! Hazelcast's CP calls on one counter and one lock.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, bail, ensure};

use super::session::{Part, authenticate, read_message};
use super::{
    BEGIN, END, FINAL, FRAME_HEADER_BYTES, ID_AT, REPLY_HEAD_BYTES, UNFRAGMENTED, push_frame,
};
use crate::generator::SILENCE_MAX;

const NAME: &[u8] = b"larder-benches";
const CREATE_GROUP: u32 = 0x1e_0100;
const CREATE_SESSION: u32 = 0x1f_0100;
const NO_PARTITION: [u8; 4] = [0xff; 4];

/// The value is the message's type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum CpCall {
    Increment = 0x09_0300,
    Lock = 0x07_0100,
    Unlock = 0x07_0300,
}

/// One client, with one thread.
pub struct CpCodec {
    /// The frames that name the group.
    group: Vec<u8>,
    session: [u8; 8],
}

pub struct CpReply {
    pub call: CpCall,
    pub id: u64,
    /// A number, a fence, or whether the lock is still held.
    pub result: i64,
}

impl CpCodec {
    /// The stream still blocks.
    pub fn connect(port: u16) -> Result<(Self, TcpStream)> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SILENCE_MAX))?;
        authenticate(&mut stream)?;
        let mut codec = Self {
            group: Vec::new(),
            session: [0; 8],
        };
        let reply = codec.ask(&mut stream, CREATE_GROUP)?;
        let [_, Part::Group(group), ..] = &reply[..] else {
            bail!("the member named no group")
        };
        push_frame(&mut codec.group, BEGIN, []);
        for part in group {
            if let Part::Frame(content) = part {
                push_frame(&mut codec.group, 0, [content]);
            }
        }
        push_frame(&mut codec.group, END, []);
        let [Part::Frame(head), ..] = &codec.ask(&mut stream, CREATE_SESSION)?[..] else {
            bail!("the member opened no session")
        };
        let session = head.get(REPLY_HEAD_BYTES..).and_then(<[u8]>::first_chunk);
        codec.session = *session.context("the member opened no session")?;
        Ok((codec, stream))
    }

    /// No two calls of a client may have one `id`.
    pub fn encode(&self, call: CpCall, id: u64, output: &mut Vec<u8>) {
        const ONE: [u8; 8] = 1_u64.to_le_bytes();
        let (id, is_null) = (id.to_le_bytes(), [0]);
        match call {
            CpCall::Increment => self.push(call as u32, &id, &[&ONE], output),
            CpCall::Lock | CpCall::Unlock => {
                let (session, thread) = (&self.session, &ONE);
                self.push(
                    call as u32,
                    &id,
                    &[session, thread, &is_null, session, &id],
                    output,
                );
            }
        }
    }

    /// Takes a reply from the start of `input`, if a whole one is there.
    pub fn decode(input: &mut &[u8]) -> Result<Option<CpReply>> {
        let length = input
            .first_chunk()
            .map(|it| u32::from_le_bytes(*it) as usize);
        let Some(frame) = length.and_then(|length| input.get(..length)) else {
            return Ok(None);
        };
        let number = |at: usize, bytes: usize| {
            let field = frame.get(at..).unwrap_or_default().iter().take(bytes);
            field
                .rev()
                .fold(0, |number, &byte| number << 8 | u64::from(byte))
        };
        let calls = [CpCall::Increment, CpCall::Lock, CpCall::Unlock];
        let kind = number(FRAME_HEADER_BYTES, 4);
        let Some(call) = calls.into_iter().find(|&call| call as u64 + 1 == kind) else {
            bail!(
                "a call failed: \"{}\"",
                input[..input.len().min(400)].escape_ascii()
            )
        };
        *input = &input[frame.len()..];
        Ok(Some(CpReply {
            call,
            id: number(ID_AT, 8),
            result: number(FRAME_HEADER_BYTES + REPLY_HEAD_BYTES, 8) as i64,
        }))
    }

    fn ask(&self, stream: &mut TcpStream, kind: u32) -> Result<Vec<Part>> {
        let mut request = Vec::new();
        self.push(kind, &[0; 8], &[], &mut request);
        stream.write_all(&request)?;
        let reply = read_message(stream)?;
        let is_answered = matches!(reply.first(), Some(Part::Frame(head))
            if head.starts_with(&(kind + 1).to_le_bytes()));
        ensure!(is_answered, "the member refused a call of the CP subsystem");
        Ok(reply)
    }

    fn push(&self, kind: u32, id: &[u8], fixed: &[&[u8]], output: &mut Vec<u8>) {
        let kind = kind.to_le_bytes();
        push_frame(
            output,
            UNFRAGMENTED,
            [&kind, id, &NO_PARTITION, &fixed.concat()],
        );
        output.extend_from_slice(&self.group);
        push_frame(output, FINAL, [NAME]);
    }
}
