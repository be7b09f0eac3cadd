//! Cutting a client's bytes into messages.

use std::collections::BTreeMap;

use super::{
    Call, FINAL, FIRST_FRAGMENT, FRAME_HEADER_BYTES, Frame, LAST_FRAGMENT, REQUEST_HEAD_BYTES,
    Request, WHOLE,
};

const GREETING: &[u8] = b"CP2";
const UNFINISHED_MESSAGES_MAX: usize = 64;

pub struct Decoder {
    /// For one message, and for all that have come only in part.
    pub bytes_max: usize,
    is_greeted: bool,
    /// How much of the next message is known to be whole frames.
    checked: usize,
    /// By the id that their fragments share.
    unfinished: BTreeMap<Vec<u8>, Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Message<'a> {
    Whole(&'a [u8]),
    /// It came in fragments.
    Joined(Vec<u8>),
}

/// The connection cannot go on.
#[derive(Debug)]
pub struct Unreadable {
    pub problem: String,
    /// The request to fail, if that much is known.
    pub call: Option<Call>,
}

impl Decoder {
    pub fn new(bytes_max: usize) -> Self {
        Self {
            bytes_max,
            is_greeted: false,
            checked: 0,
            unfinished: BTreeMap::new(),
        }
    }

    /// Takes the next message off `input`. Returns `None` until it is all there.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Message<'a>>, Unreadable> {
        if !self.is_greeted && !self.take_greeting(input)? {
            return Ok(None);
        }
        while let Some(frames) = self.take_frames(input)? {
            let (_, flags) = Frame::header(frames).expect("there is a frame");
            let message = match flags & WHOLE {
                WHOLE => Some(Message::Whole(check_head(frames)?)),
                _ => self.join(frames)?.map(Message::Joined),
            };
            if message.is_some() {
                return Ok(message);
            }
        }
        Ok(None)
    }

    #[cold]
    fn take_greeting(&mut self, input: &mut &[u8]) -> Result<bool, Unreadable> {
        if let Some(rest) = input.strip_prefix(GREETING) {
            (*input, self.is_greeted) = (rest, true);
        } else if !GREETING.starts_with(input) {
            return Err(unreadable(
                "it did not begin as a Hazelcast 4 or 5 client does; check its port, and turn TLS off",
            ));
        }
        Ok(self.is_greeted)
    }

    /// Up to and with a final one.
    #[inline]
    fn take_frames<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Unreadable> {
        while let Some((length, flags)) = Frame::header(&input[self.checked..]) {
            if length < FRAME_HEADER_BYTES {
                return Err(unreadable("a frame is shorter than its own header"));
            }
            let end = self.checked + length;
            if end > self.bytes_max {
                return Err(self.too_large(&input[..self.checked]));
            }
            if end > input.len() {
                break;
            }
            if flags & FINAL != 0 {
                self.checked = 0;
                return Ok(input.split_off(..end));
            }
            self.checked = end;
        }
        Ok(None)
    }

    #[cold]
    fn join(&mut self, mut frames: &[u8]) -> Result<Option<Vec<u8>>, Unreadable> {
        let label = Frame::take(&mut frames).expect("there is a frame");
        let mut message = match self.unfinished.remove(label.content) {
            Some(message) => message,
            None if label.has(FIRST_FRAGMENT) && label.content.len() == 8 => Vec::new(),
            None => return Err(unreadable("a fragment belongs to no message")),
        };
        message.extend_from_slice(frames);
        let others: usize = self.unfinished.values().map(Vec::len).sum();
        if others + message.len() > self.bytes_max {
            return Err(self.too_large(&message));
        }
        if label.has(LAST_FRAGMENT) {
            check_head(&message)?;
            return Ok(Some(message));
        }
        if self.unfinished.len() == UNFINISHED_MESSAGES_MAX {
            return Err(unreadable("too many messages have come only in part"));
        }
        self.unfinished.insert(label.content.into(), message);
        Ok(None)
    }

    #[cold]
    fn too_large(&self, start: &[u8]) -> Unreadable {
        Unreadable {
            problem: format!(
                "a message is over the limit of {} bytes; send less at once",
                self.bytes_max
            ),
            call: check_head(start).ok().map(|it| Request::new(it).call),
        }
    }
}

#[inline]
fn check_head(message: &[u8]) -> Result<&[u8], Unreadable> {
    match Frame::take(&mut &*message) {
        Some(first) if first.content.len() >= REQUEST_HEAD_BYTES => Ok(message),
        _ => Err(unreadable("a message is too short to say what it is")),
    }
}

#[cold]
fn unreadable(problem: &str) -> Unreadable {
    Unreadable {
        problem: problem.into(),
        call: None,
    }
}
