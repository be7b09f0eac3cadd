//! A disk made of memory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapRaw};

use super::{Disk, File, Mapping, Medium};

/// Files that last as long as the process. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    files: Arc<Mutex<BTreeMap<String, Arc<MemoryFile>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Disk for Memory {
    fn path(&self) -> &Path {
        Path::new("memory")
    }

    fn medium(&self) -> Medium {
        Medium::Memory
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(lock(&self.files).keys().cloned().collect())
    }

    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>> {
        let mut files = lock(&self.files);
        if files.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let pages = MmapMut::map_anon(bytes as usize)?;
        let file = Arc::new(MemoryFile(Mutex::new(Contents {
            pages: Arc::new(pages.into()),
            len: bytes as usize,
        })));
        files.insert(name.into(), file.clone());
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(lock(&self.files)
            .get(name)
            .ok_or(ErrorKind::NotFound)?
            .clone())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = lock(&self.files);
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        lock(&self.files).remove(name).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
struct MemoryFile(Mutex<Contents>);

#[derive(Debug)]
struct Contents {
    pages: Arc<MmapRaw>,
    len: usize,
}

impl Contents {
    fn mapping(&self) -> Mapping {
        Mapping::new(self.pages.clone(), self.len)
    }
}

impl File for MemoryFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = lock(&self.0);
        let end = offset as usize + bytes.len();
        if end > contents.pages.len() {
            let mut larger = MmapMut::map_anon(2 * end)?;
            larger[..contents.len].copy_from_slice(contents.mapping().bytes(0..contents.len));
            contents.pages = Arc::new(larger.into());
        }
        contents.len = contents.len.max(end);
        // SAFETY: the pages are writable and reach `end`. The engine holds no slice of a range
        // while it writes there, as `Mapping::bytes` requires.
        unsafe {
            let target = contents.pages.as_mut_ptr().add(offset as usize);
            target.copy_from(bytes.as_ptr(), bytes.len());
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Mapping> {
        Ok(lock(&self.0).mapping())
    }

    fn forget_cache(&self) -> io::Result<()> {
        Ok(())
    }
}
