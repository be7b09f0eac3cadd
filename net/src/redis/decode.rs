//! RESP requests: an array of bulk strings, or a line as a person would type it.

use memchr::memchr;

use super::inline;
use crate::op::parse_integer;

const ARGUMENTS_MAX: usize = 1 << 20;
const LINE_BYTES_MAX: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    /// The arguments were put where the caller asked. There may be none.
    Array,
    /// Unquoting makes new bytes, so these are not borrowed.
    Inline(Vec<Vec<u8>>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The request is not all there yet.
    Incomplete,
    Malformed(String),
}

#[derive(Debug)]
pub struct Decoder {
    value_bytes_max: usize,
    request_bytes_max: usize,
    /// How far an incomplete array has been checked, so that one that comes in many pieces is not
    /// read from its start each time.
    progress: Option<Progress>,
}

#[derive(Debug, Clone, Copy)]
struct Progress {
    offset: usize,
    arguments_left: usize,
}

impl Decoder {
    pub fn new(value_bytes_max: usize, request_bytes_max: usize) -> Self {
        Self {
            value_bytes_max,
            request_bytes_max,
            progress: None,
        }
    }

    /// Takes one request off the front of `input`, or nothing.
    #[inline]
    pub fn next<'a>(
        &mut self,
        input: &mut &'a [u8],
        arguments: &mut Vec<&'a [u8]>,
    ) -> Result<Request, Stop> {
        arguments.clear();
        match input.first() {
            Some(b'*') => {}
            Some(_) => return next_line(input),
            None => return Err(Stop::Incomplete),
        }
        if let Some(progress) = self.progress.take() {
            self.bulks(input, progress, |_| {})?;
        }
        let (count, offset) = length(input, 0, "multibulk")?;
        if count > ARGUMENTS_MAX as i64 {
            return malformed(format!(
                "invalid multibulk length; send at most {ARGUMENTS_MAX} arguments"
            ));
        }
        let progress = Progress {
            offset,
            arguments_left: count.max(0) as usize,
        };
        let end = self.bulks(input, progress, |argument| arguments.push(argument))?;
        *input = &input[end..];
        Ok(Request::Array)
    }

    /// Returns where the array ends.
    #[inline]
    fn bulks<'a>(
        &mut self,
        input: &'a [u8],
        mut at: Progress,
        mut each: impl FnMut(&'a [u8]),
    ) -> Result<usize, Stop> {
        while at.arguments_left > 0 {
            let (argument, offset) = self
                .bulk(input, at.offset)
                .inspect_err(|_| self.progress = Some(at))?;
            each(argument);
            at = Progress {
                offset,
                arguments_left: at.arguments_left - 1,
            };
        }
        Ok(at.offset)
    }

    #[inline]
    fn bulk<'a>(&self, input: &'a [u8], offset: usize) -> Result<(&'a [u8], usize), Stop> {
        match input.get(offset) {
            Some(b'$') => {}
            Some(other) => {
                return malformed(format!("expected '$', got '{}'", other.escape_ascii()));
            }
            None => return Err(Stop::Incomplete),
        }
        let (len, start) = length(input, offset, "bulk")?;
        if len as usize > self.value_bytes_max || start + len as usize > self.request_bytes_max {
            return self.too_long(len);
        }
        let end = start + len as usize;
        match input.get(end..end + 2) {
            Some(b"\r\n") => Ok((&input[start..end], end + 2)),
            Some(_) => malformed("a bulk string is longer than its length says".into()),
            None => Err(Stop::Incomplete),
        }
    }

    #[cold]
    fn too_long<T>(&self, len: i64) -> Result<T, Stop> {
        let Self {
            value_bytes_max,
            request_bytes_max,
            ..
        } = *self;
        malformed(match usize::try_from(len) {
            Err(_) => "invalid bulk length".into(),
            Ok(len) if len > value_bytes_max => format!(
                "invalid bulk length; send at most {value_bytes_max} bytes, or raise --max-value-bytes"
            ),
            Ok(_) => format!("the request is over {request_bytes_max} bytes; send it in parts"),
        })
    }
}

/// Reads the number after the type byte at `offset`, and returns where its line ends.
#[inline]
fn length(input: &[u8], offset: usize, kind: &str) -> Result<(i64, usize), Stop> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match input[offset + 1..] {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok((digit(ones), offset + 4)),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok((10 * digit(tens) + digit(ones), offset + 5))
        }
        _ => long_length(input, offset + 1, kind),
    }
}

fn long_length(input: &[u8], start: usize, kind: &str) -> Result<(i64, usize), Stop> {
    const BYTES_MAX: usize = "-9223372036854775808\r\n".len();
    let line = &input[start..input.len().min(start + BYTES_MAX)];
    let parsed = match memchr(b'\n', line) {
        Some(end) => line[..end]
            .strip_suffix(b"\r")
            .and_then(parse_integer)
            .zip(Some(start + end + 1)),
        None if line.len() < BYTES_MAX => return Err(Stop::Incomplete),
        None => None,
    };
    parsed.map_or_else(|| malformed(format!("invalid {kind} length")), Ok)
}

pub(super) fn next_line(input: &mut &[u8]) -> Result<Request, Stop> {
    let end = match memchr(b'\n', &input[..input.len().min(LINE_BYTES_MAX)]) {
        Some(end) => end,
        None if input.len() < LINE_BYTES_MAX => return Err(Stop::Incomplete),
        None => return malformed("too big inline request".into()),
    };
    let Some(words) = inline::split(&input[..end]) else {
        return malformed("unbalanced quotes in request".into());
    };
    *input = &input[end + 1..];
    Ok(Request::Inline(words))
}

#[cold]
fn malformed<T>(problem: String) -> Result<T, Stop> {
    Err(Stop::Malformed(problem))
}
