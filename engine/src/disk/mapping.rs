//! A file's bytes in memory.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{Advice, MmapMut, MmapRaw};

/// The kernel caps each request to read ahead, by default at this size.
const READ_AHEAD_BYTES: usize = 128 << 10;

/// A read-only view of a [`File`](super::File).
#[derive(Debug, Clone)]
pub struct Mapping {
    raw: Arc<MmapRaw>,
    len: usize,
    /// Empty, except on a simulated disk.
    unreadable: Range<usize>,
}

impl Mapping {
    pub(super) fn new(raw: Arc<MmapRaw>, len: usize) -> Self {
        assert!(len <= raw.len());
        Self {
            raw,
            len,
            unreadable: 0..0,
        }
    }

    /// Lets a simulated disk have a bad sector: loading any of `range` fails.
    pub fn with_unreadable(self, range: Range<usize>) -> Self {
        Self {
            unreadable: range,
            ..self
        }
    }

    /// The length of the file when it was mapped.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the file had no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A copy of the whole file.
    pub fn to_vec(&self) -> Vec<u8> {
        self.bytes(0..self.len).to_vec()
    }

    /// A copy of `range`, if the file has all of it and the disk can read it.
    pub fn read(&self, range: Range<usize>) -> Option<Vec<u8>> {
        (range.end <= self.len && self.load(range.clone()).is_ok())
            .then(|| self.bytes(range).to_vec())
    }

    /// The part of `range` that the file has. Nothing may write there while the slice lives.
    #[inline]
    pub(crate) fn bytes(&self, range: Range<usize>) -> &[u8] {
        let Range { start, end } = self.clamp(range);
        // SAFETY: the range lies within the mapping, which `self` keeps alive. The bytes hold
        // still: the directory is locked, the log is read only below its written end, and a
        // segment is reused only when nothing else refers to it.
        unsafe { std::slice::from_raw_parts(self.raw.as_ptr().add(start), end - start) }
    }

    /// Whether reading `range` would find every page in memory.
    pub(crate) fn is_resident(&self, range: Range<usize>) -> bool {
        if self.has_unreadable(&range) {
            return false;
        }
        let Range { start, end } = self.clamp(range);
        let page_bytes = rustix::param::page_size();
        let start = start - start % page_bytes;
        let mut pages = vec![0_u8; (end - start).div_ceil(page_bytes)];
        // SAFETY: the range starts on a page within the mapping, and `pages` has a byte for each
        // of its pages.
        let status = unsafe {
            let address = self.raw.as_mut_ptr().add(start);
            libc::mincore(address.cast(), end - start, pages.as_mut_ptr().cast())
        };
        status == 0 && pages.iter().all(|page| page & 1 == 1)
    }

    /// Brings `range` into memory. An unreadable sector is an error here, where touching it
    /// would be a fatal signal.
    pub(crate) fn load(&self, range: Range<usize>) -> io::Result<()> {
        let range = self.clamp(range);
        if self.has_unreadable(&range) {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        if !self.is_resident(range.clone()) {
            for start in range.clone().step_by(READ_AHEAD_BYTES) {
                let len = READ_AHEAD_BYTES.min(range.end - start);
                self.raw.advise_range(Advice::WillNeed, start, len)?;
            }
        }
        #[cfg(target_os = "linux")]
        match self
            .raw
            .advise_range(Advice::PopulateRead, range.start, range.len())
        {
            // Kernels before 5.14 do not know the advice.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
            other => other?,
        }
        Ok(())
    }

    /// The bytes of `range`, or none if the disk cannot read them.
    pub(crate) fn bytes_if_readable(&self, range: Range<usize>) -> &[u8] {
        self.load(range.clone()).map_or(&[], |()| self.bytes(range))
    }

    /// A copy in memory, with zeros for each page that the disk cannot read, and the offset of the
    /// first such page.
    pub(crate) fn rescue(&self) -> io::Result<(Self, Option<usize>)> {
        let (mut copy, mut first_bad) = (MmapMut::map_anon(self.len)?, None);
        let page_bytes = rustix::param::page_size();
        for (start, page) in (0..).step_by(page_bytes).zip(copy.chunks_mut(page_bytes)) {
            match self.bytes_if_readable(start..start + page_bytes) {
                [] => first_bad = first_bad.or(Some(start)),
                bytes => page.copy_from_slice(bytes),
            }
        }
        Ok((Self::new(Arc::new(copy.into()), self.len), first_bad))
    }

    fn has_unreadable(&self, range: &Range<usize>) -> bool {
        range.start.max(self.unreadable.start) < range.end.min(self.unreadable.end)
    }

    #[inline]
    fn clamp(&self, range: Range<usize>) -> Range<usize> {
        let end = range.end.min(self.len);
        range.start.min(end)..end
    }
}
