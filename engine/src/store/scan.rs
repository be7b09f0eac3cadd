//! Walking a map a page at a time.

use std::borrow::Cow;

use super::{Revision, Store};
use crate::error::Result;
use crate::expiry::{Expiry, Timestamp};
use crate::format::record::{Kind, Record, Source};
use crate::index::Cursor;
use crate::log::{Segments, Span};
use crate::map::Map;
use crate::value::{LargeValue, Value};

/// Entries pinned by a scan. Read them without holding the store: they may be on disk.
#[derive(Debug, Default)]
pub struct Page {
    records: Vec<Pinned>,
    /// For saying where damage is.
    log: Option<Segments>,
    /// Where the scan goes on, unless this page is its last.
    pub next: Option<Cursor>,
}

/// One entry of a [`Page`].
#[derive(Debug)]
pub struct Scanned<'a> {
    record: Record<'a>,
    pinned: &'a Pinned,
}

#[derive(Debug)]
struct Pinned {
    span: Span,
    position: u64,
    seed: u64,
}

impl Store {
    /// About `limit` entries from `cursor` on, in no useful order. An entry that is there from
    /// the first page to the last is returned exactly once, and no key is returned twice.
    /// Fails with [`Error::Busy`](crate::Error::Busy) as [`len`](Store::len) does.
    pub fn scan(&mut self, map: Map, cursor: Cursor, limit: usize, now: Timestamp) -> Result<Page> {
        self.scan_within(map, cursor, limit, u64::MAX, now)
    }

    /// The same, but the page also ends with the record that takes it past `bytes_max`.
    pub fn scan_within(
        &mut self,
        map: Map,
        cursor: Cursor,
        limit: usize,
        bytes_max: u64,
        now: Timestamp,
    ) -> Result<Page> {
        self.expire_all(map, now)?;
        let index = &self.maps[usize::from(map.number)].index;
        let first = Cursor::start_of(map.only.unwrap_or(0));
        let (mut records, mut cursor, mut last) = (Vec::new(), Cursor(cursor.0.max(first.0)), None);
        let (log, mut bytes) = (Some(self.log.segments().without_files()), 0);
        while let Some(stretch) = index.stretch(cursor)
            && map.only.is_none_or(|only| only == stretch.partition)
        {
            for row in stretch.rows {
                // A cursor cannot point between two entries with one hash.
                let here = Some(Cursor::at(stretch.partition, row.hash));
                if (records.len() >= limit.max(1) || bytes > bytes_max) && here != last {
                    return Ok(Page {
                        records,
                        log,
                        next: here,
                    });
                }
                last = here;
                bytes += row.place.bytes();
                let position = row.place.position(self.log.start());
                let span = self.log.pin(position..position + row.place.bytes());
                records.push(Pinned {
                    span,
                    position,
                    seed: map.seed,
                });
            }
            cursor = stretch.next;
        }
        Ok(Page {
            records,
            log,
            next: None,
        })
    }
}

impl Page {
    /// About the size of its records.
    pub fn bytes(&self) -> usize {
        self.records.iter().map(|pinned| pinned.span.len()).sum()
    }

    /// The entries, each verified as it is reached.
    pub fn entries(&self) -> impl Iterator<Item = Result<Scanned<'_>>> {
        self.records.iter().map(
            |pinned| match (Record::read(pinned, pinned.position), &self.log) {
                (Some(record), _) if record.header.kind == Kind::Put => {
                    Ok(Scanned { record, pinned })
                }
                (Some(record), Some(log)) if record.header.kind == Kind::Lost => {
                    Err(log.lost(&record).into())
                }
                _ => Err(pinned.span.damage("an entry is unreadable").into()),
            },
        )
    }
}

impl Scanned<'_> {
    /// The entry's key.
    pub fn key(&self) -> &[u8] {
        self.record.key()
    }

    /// The write that stored it.
    pub fn revision(&self) -> Revision {
        Revision(self.record.header.revision)
    }

    /// When it ends.
    pub fn expiry(&self) -> Expiry {
        self.record.expiry()
    }

    /// Its value.
    pub fn value(&self) -> Value<'_> {
        let Some(checksum) = self.record.large_checksum() else {
            return Value::Small(Cow::Borrowed(self.record.small_value()));
        };
        let header = &self.record.header;
        let span = self
            .pinned
            .span
            .slice(header.value_offset()..header.record_bytes() as usize);
        Value::Large(LargeValue {
            span,
            checksum,
            record_position: self.record.position,
        })
    }
}

impl Source for Pinned {
    fn chunk(&self, position: u64) -> &[u8] {
        let mut offset = (position - self.position) as usize;
        for chunk in self.span.chunks() {
            if offset < chunk.len() {
                return &chunk[offset..];
            }
            offset -= chunk.len();
        }
        &[]
    }

    fn seed(&self) -> u64 {
        self.seed
    }
}
