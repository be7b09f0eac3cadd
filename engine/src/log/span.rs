//! Bytes of the log that can be read without holding the store.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::segments::Segment;
use crate::error::{Damage, Result};
use crate::format::page::PAGE_BYTES;

/// A pinned stretch of the log. Its segments are not reused while it lives.
#[derive(Debug, Clone)]
pub struct Span {
    pub(crate) parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub(crate) enum Part {
    /// A range of a segment's file.
    Mapped(Arc<Segment>, Range<usize>),
    Memory(Bytes),
}

impl Part {
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Mapped(segment, whole) => Self::Mapped(
                segment.clone(),
                whole.start + range.start..whole.start + range.end,
            ),
            Self::Memory(bytes) => Self::Memory(bytes.slice(range)),
        }
    }

    pub fn len(&self) -> usize {
        self.as_ref().len()
    }
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Mapped(segment, range) => segment.mapping.bytes(range.clone()),
            Self::Memory(bytes) => bytes,
        }
    }
}

impl Span {
    pub(crate) fn of(bytes: Bytes) -> Self {
        Self {
            parts: vec![Part::Memory(bytes)],
        }
    }

    /// Whether the bytes can be read without waiting for the disk.
    pub fn is_resident(&self) -> bool {
        self.mapped()
            .all(|(segment, range)| segment.mapping.is_resident(range))
    }

    /// Waits for the disk to bring the bytes into memory.
    pub fn load(&self) -> Result<()> {
        self.mapped()
            .try_for_each(|(segment, range)| segment.load(range))
    }

    /// Like [`load`](Span::load), but far cheaper if the bytes are in memory already. A page that
    /// cannot be read ends the process, as it would at any other read.
    pub fn touch(&self) {
        for chunk in self.chunks() {
            let samples = chunk.iter().step_by(PAGE_BYTES).chain(chunk.last());
            samples.for_each(|&byte| _ = std::hint::black_box(byte));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(Part::as_ref)
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let mut next = 0;
        let parts = self.parts.iter().filter_map(|part| {
            let (start, end) = (next, next + part.len());
            next = end;
            let shared = range.start.max(start)..range.end.min(end);
            (!shared.is_empty()).then(|| part.slice(shared.start - start..shared.end - start))
        });
        Self {
            parts: parts.collect(),
        }
    }

    /// Copies only if the bytes do not lie together.
    pub(crate) fn to_bytes(&self) -> Bytes {
        match &self.parts[..] {
            [part] => Bytes::from_owner(part.clone()),
            _ => self.chunks().collect::<Vec<_>>().concat().into(),
        }
    }

    /// Blames every file that the span touches.
    pub(crate) fn damage(&self, problem: &str) -> Damage {
        let mut files = self.mapped();
        let first = files
            .next()
            .map(|(segment, range)| (segment.path.clone(), range.start));
        let (path, offset) = first.unwrap_or_else(|| ("memory".into(), 0));
        let mut problem = problem.to_owned();
        if let Some((last, _)) = files.last() {
            problem += &format!(", running on into {}", last.path.display());
        }
        Damage {
            path,
            offset: offset as u64,
            problem,
        }
    }

    fn mapped(&self) -> impl Iterator<Item = (&Segment, Range<usize>)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Mapped(segment, range) => Some((&**segment, range.clone())),
            Part::Memory(_) => None,
        })
    }
}
