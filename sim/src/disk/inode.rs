//! One file: what the disk holds, what the page cache shows, and the writes between the two.

use std::ops::Range;
use std::sync::Arc;

use larder_engine::disk::{Disk, File, Mapping, Memory};

use crate::{Random, Tally};

const MEMORY_WORKS: &str = "the host has memory to spare";

#[derive(Clone, Default)]
pub struct Inode {
    durable: Vec<u8>,
    unsynced: Vec<Write>,
    /// As processes see it.
    len: usize,
    /// Made when the file is first mapped, or first differs from the disk and the unsynced writes.
    cache: Option<Arc<dyn File>>,
    /// A failed sync has left the cache showing writes that will never reach the disk.
    cache_lies: bool,
    /// What the latest write to reach the disk replaced.
    overwritten: Option<Write>,
    unreadable: Range<usize>,
}

#[derive(Clone)]
struct Write {
    offset: usize,
    bytes: Vec<u8>,
}

impl Write {
    fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes.len()
    }
}

impl Inode {
    pub fn new(len: usize) -> Self {
        Self {
            len,
            ..Self::default()
        }
    }

    pub fn fork(&self) -> Self {
        let cache = self.cache_lies.then(|| cache_of(&self.contents()));
        Self {
            cache,
            ..self.clone()
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn contents(&self) -> Vec<u8> {
        match &self.cache {
            Some(cache) => cache.map().expect(MEMORY_WORKS).to_vec(),
            None => self.truth(),
        }
    }

    pub fn synced(&self) -> &[u8] {
        &self.durable
    }

    pub fn map(&mut self) -> Mapping {
        let mapping = self.cache().map().expect(MEMORY_WORKS);
        mapping.with_unreadable(self.unreadable.clone())
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        self.show(offset, bytes);
        self.len = self.len.max(offset + bytes.len());
        self.unsynced.push(Write {
            offset,
            bytes: bytes.into(),
        });
    }

    pub fn sync(&mut self) {
        self.durable.resize(self.len, 0);
        for mut write in self.unsynced.drain(..) {
            let range = write.range();
            self.durable[range].swap_with_slice(&mut write.bytes);
            self.overwritten = Some(write);
        }
    }

    /// Some of the writes reach the disk. All count as written, so a second sync would succeed.
    pub fn fail_sync(&mut self, sector_bytes: usize, random: &mut Random, tally: &mut Tally) {
        self.cache();
        self.cache_lies = true;
        self.write_back_badly(sector_bytes, random, tally);
    }

    pub fn forget_cache(&mut self, tally: &mut Tally) {
        if std::mem::take(&mut self.cache_lies) {
            tally.note("false cache dropped");
            self.show(0, &self.truth());
        }
    }

    pub fn cut_power(&mut self, sector_bytes: usize, random: &mut Random, tally: &mut Tally) {
        let old_len = self.durable.len();
        self.write_back_badly(sector_bytes, random, tally);
        if self.len > old_len && random.one_in(2) {
            tally.note("growth lost");
            let partly = old_len + random.below(self.len - old_len);
            self.len = random.pick(&[old_len, partly]);
            self.durable.truncate(self.len);
            self.overwritten = None;
        }
        (self.cache, self.cache_lies) = (None, false);
    }

    /// Changes bytes behind the file system's back. Mappings show it at once.
    pub fn spoil(&mut self, offset: usize, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(self.len - offset)];
        let on_disk = self.durable.iter_mut().skip(offset);
        on_disk.zip(bytes).for_each(|(old, new)| *old = *new);
        self.show(offset, bytes);
    }

    pub fn lose_last_write(&mut self) {
        if let Some(Write { offset, bytes }) = self.overwritten.take() {
            self.spoil(offset, &bytes);
        }
    }

    /// Loading the range fails. Touching it unloaded gives wrong bytes, in place of a signal.
    pub fn make_unreadable(&mut self, range: Range<usize>) {
        self.spoil(range.start, &vec![0xee; range.len()]);
        self.unreadable = range;
    }

    pub fn truncate(&mut self, len: usize) {
        self.sync();
        self.durable.truncate(len);
        *self = Self {
            durable: std::mem::take(&mut self.durable),
            ..Self::new(len)
        };
    }

    fn write_back_badly(&mut self, sector_bytes: usize, random: &mut Random, tally: &mut Tally) {
        self.durable.resize(self.len, 0);
        // Sometimes nearly everything survives, or a single flaw would seldom be seen alone.
        let odds = random.pick(&[1, 2, 4, 32]);
        let mut lost_earlier = false;
        for write in self.unsynced.drain(..) {
            if random.one_in(odds) {
                tally.note("write lost");
                lost_earlier = true;
                continue;
            }
            if lost_earlier {
                tally.note("writes reordered");
            }
            let (Range { start, end }, tears) = (write.range(), random.one_in(2));
            for sector in (start - start % sector_bytes..end).step_by(sector_bytes) {
                let sector = sector..self.len.min(sector + sector_bytes);
                let part = sector.start.max(start)..sector.end.min(end);
                if !(tears && random.one_in(odds)) {
                    let bytes = &write.bytes[part.start - start..part.end - start];
                    self.durable[part].copy_from_slice(bytes);
                } else if random.one_in(3) {
                    tally.note("sector left as garbage");
                    random.fill(&mut self.durable[sector]);
                } else {
                    tally.note("write torn");
                }
            }
        }
    }

    /// What the disk would hold after a sync.
    fn truth(&self) -> Vec<u8> {
        let mut bytes = self.durable.clone();
        bytes.resize(self.len, 0);
        for write in &self.unsynced {
            bytes[write.range()].copy_from_slice(&write.bytes);
        }
        bytes
    }

    fn cache(&mut self) -> &dyn File {
        let cache = self.cache.take().unwrap_or_else(|| cache_of(&self.truth()));
        &**self.cache.insert(cache)
    }

    fn show(&self, offset: usize, bytes: &[u8]) {
        if let Some(cache) = &self.cache {
            cache.write_at(offset as u64, bytes).expect(MEMORY_WORKS);
        }
    }
}

fn cache_of(bytes: &[u8]) -> Arc<dyn File> {
    let cache = Memory::default()
        .create("cache", bytes.len() as u64)
        .expect(MEMORY_WORKS);
    cache.write_at(0, bytes).expect(MEMORY_WORKS);
    cache
}
