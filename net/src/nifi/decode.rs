//! NiFi's requests. There are no frames: a name, then arguments that depend on it. Numbers are
//! big-endian, and a blob is a 32-bit length and that many bytes.

use larder_engine::KEY_BYTES_MAX;

use super::Cache;

const MAGIC: &[u8] = b"NiFi";
const NAME_BYTES_MAX: usize = "removeByPatternAndGet".len();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request<'a> {
    /// A version of the protocol that the client offers.
    Proposal(i32),
    Close,
    Get(&'a [u8]),
    Fetch(&'a [u8]),
    Contains(&'a [u8]),
    Put(&'a [u8], &'a [u8]),
    PutIfAbsent(&'a [u8], &'a [u8]),
    GetAndPutIfAbsent(&'a [u8], &'a [u8]),
    Replace(&'a [u8], i64, &'a [u8]),
    Remove(&'a [u8]),
    RemoveAndGet(&'a [u8]),
    /// Has no reply of its own. Each of its keys follows as a `Get`, so a long one is never held
    /// whole.
    SubMap,
    KeySet,
    RemoveByPattern {
        pattern: &'a [u8],
        fetch: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The request is not all there yet.
    Incomplete,
    Malformed(String),
}

/// What the client's next bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Expecting {
    Magic,
    Proposal,
    Request,
    SubMapKeys(u32),
}

#[derive(Debug)]
pub struct Decoder {
    cache: Cache,
    value_bytes_max: usize,
    expecting: Expecting,
}

impl Decoder {
    pub fn new(cache: Cache, value_bytes_max: usize) -> Self {
        Self {
            cache,
            value_bytes_max,
            expecting: Expecting::Magic,
        }
    }

    pub fn is_mid_request(&self) -> bool {
        matches!(self.expecting, Expecting::SubMapKeys(_))
    }

    /// Takes one request off the front of `input`, or nothing.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Result<Request<'a>, Stop> {
        let mut reader = Reader(input);
        let request = match self.expecting {
            Expecting::Request => self.request(&mut reader)?,
            Expecting::SubMapKeys(left) => {
                let key = reader.key()?;
                self.expect_keys(left - 1);
                Request::Get(key)
            }
            Expecting::Magic | Expecting::Proposal => self.proposal(&mut reader)?,
        };
        *input = reader.0;
        Ok(request)
    }

    fn proposal(&mut self, reader: &mut Reader) -> Result<Request<'static>, Stop> {
        if self.expecting == Expecting::Magic {
            if !reader
                .0
                .iter()
                .zip(MAGIC)
                .all(|(sent, expected)| sent == expected)
            {
                let remedy = match reader.0[0] {
                    0x16 => {
                        "it began with TLS, which this port lacks; unset its SSL Context Service"
                    }
                    _ => "it did not open with NiFi's handshake; check the port that it uses",
                };
                return Err(Stop::Malformed(remedy.into()));
            }
            reader.take(MAGIC.len())?;
        }
        let version = i32::from_be_bytes(reader.array()?);
        let agreed = version <= self.cache.version_max();
        self.expecting = if agreed {
            Expecting::Request
        } else {
            Expecting::Proposal
        };
        Ok(Request::Proposal(version))
    }

    #[inline]
    fn request<'a>(&mut self, reader: &mut Reader<'a>) -> Result<Request<'a>, Stop> {
        let name = reader.text("an operation's name", NAME_BYTES_MAX)?;
        let value = |reader: &mut Reader<'a>| reader.blob("a value", self.value_bytes_max);
        Ok(match (self.cache, name) {
            (Cache::Map, b"getAndPutIfAbsent") => {
                Request::GetAndPutIfAbsent(reader.key()?, value(reader)?)
            }
            (Cache::Map, b"get") => Request::Get(reader.key()?),
            (Cache::Map, b"put") => Request::Put(reader.key()?, value(reader)?),
            (Cache::Map, b"putIfAbsent") => Request::PutIfAbsent(reader.key()?, value(reader)?),
            (Cache::Map, b"containsKey") | (Cache::Set, b"contains") => {
                Request::Contains(reader.key()?)
            }
            (Cache::Map, b"fetch") => Request::Fetch(reader.key()?),
            (Cache::Map, b"replace") => Request::Replace(
                reader.key()?,
                i64::from_be_bytes(reader.array()?),
                value(reader)?,
            ),
            (Cache::Map, b"removeAndGet") => Request::RemoveAndGet(reader.key()?),
            (Cache::Map, b"subMap") => {
                let count = reader.length("a count of keys", i32::MAX as usize)?;
                self.expect_keys(count as u32);
                Request::SubMap
            }
            (Cache::Map, b"keySet") => Request::KeySet,
            (Cache::Map, b"removeByPattern" | b"removeByPatternAndGet") => {
                let pattern = reader.text("a pattern", usize::MAX)?;
                Request::RemoveByPattern {
                    pattern,
                    fetch: name.ends_with(b"AndGet"),
                }
            }
            (Cache::Set, b"addIfAbsent") => Request::PutIfAbsent(reader.key()?, &[]),
            (_, b"remove") => Request::Remove(reader.key()?),
            (_, b"close") => Request::Close,
            (cache, _) => {
                return Err(Stop::Malformed(format!(
                    "\"{}\" is no operation of {}; map and set clients each need their own port",
                    name.escape_ascii(),
                    cache.name(),
                )));
            }
        })
    }

    fn expect_keys(&mut self, count: u32) {
        self.expecting = if count > 0 {
            Expecting::SubMapKeys(count)
        } else {
            Expecting::Request
        };
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&'a [u8], Stop> {
        self.0.split_off(..len).ok_or(Stop::Incomplete)
    }

    #[inline]
    fn array<const LEN: usize>(&mut self) -> Result<[u8; LEN], Stop> {
        Ok(self
            .take(LEN)?
            .try_into()
            .expect("the length was just taken"))
    }

    #[inline]
    fn length(&mut self, what: &str, max: usize) -> Result<usize, Stop> {
        within(i32::from_be_bytes(self.array()?), what, max)
    }

    #[inline]
    fn text(&mut self, what: &str, bytes_max: usize) -> Result<&'a [u8], Stop> {
        let len = within(u16::from_be_bytes(self.array()?).into(), what, bytes_max)?;
        self.take(len)
    }

    #[inline]
    fn blob(&mut self, what: &str, bytes_max: usize) -> Result<&'a [u8], Stop> {
        let len = self.length(what, bytes_max)?;
        self.take(len)
    }

    #[inline]
    fn key(&mut self) -> Result<&'a [u8], Stop> {
        self.blob("a key", KEY_BYTES_MAX)
    }
}

#[inline]
fn within(length: i32, what: &str, max: usize) -> Result<usize, Stop> {
    usize::try_from(length)
        .ok()
        .filter(|&length| length <= max)
        .ok_or_else(|| {
            let remedy = if what == "a value" && length > 0 {
                ", or raise --max-value-bytes"
            } else {
                ""
            };
            Stop::Malformed(format!(
                "it gave {what} the length {length}; send from 0 to {max}{remedy}"
            ))
        })
}
