//! The calls that a process makes, and what a fault does to each.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use larder_engine::disk::{Disk, File, Mapping, Medium};

use super::{Calls, Fault, SimDisk, State};

#[derive(Clone)]
pub struct Mount {
    disk: SimDisk,
    life: u64,
}

struct Handle {
    mount: Mount,
    inode: u64,
}

impl Mount {
    pub fn new(disk: &SimDisk) -> Self {
        Self {
            disk: disk.clone(),
            life: disk.crashes(),
        }
    }

    /// `work` is told of a fault so that it can be left half done.
    fn call<T>(
        &self,
        kind: Calls,
        work: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.disk.state();
        if state.life != self.life {
            return Err(io::Error::other("the process has died"));
        }
        let fault = state.fault_for(kind);
        let result = work(&mut state, fault);
        fault.map_or(result, |fault| Err(state.suffer(fault)))
    }

    /// A call that a fault prevents altogether.
    fn step<T>(&self, work: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        self.call(Calls::All, |state, fault| match fault {
            Some(_) => Err(ErrorKind::Other.into()),
            None => work(state),
        })
    }

    fn handle(&self, inode: u64) -> Arc<dyn File> {
        Arc::new(Handle {
            mount: self.clone(),
            inode,
        })
    }
}

fn find(state: &State, name: &str) -> io::Result<u64> {
    Ok(*state.names.current().get(name).ok_or(ErrorKind::NotFound)?)
}

fn full(state: &mut State) -> io::Error {
    state.tally.note("disk full");
    ErrorKind::StorageFull.into()
}

impl Disk for Mount {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn medium(&self) -> Medium {
        Medium::InPlace
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.step(|state| Ok(state.names.current().keys().cloned().collect()))
    }

    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>> {
        self.step(|state| {
            if find(state, name).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            if bytes > state.free_bytes() {
                // A real file has its name before it is refused its space.
                state.add_file(name, 0);
                return Err(full(state));
            }
            Ok(self.handle(state.add_file(name, bytes)))
        })
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.step(|state| Ok(self.handle(find(state, name)?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.step(|state| {
            state.names.rename(find(state, from)?, to);
            if to.ends_with(".segment") {
                state.tally.note("segment recycled");
            }
            Ok(())
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.step(|state| find(state, name).map(|inode| state.names.remove(inode)))
    }

    fn sync(&self) -> io::Result<()> {
        self.step(|state| {
            state.names.sync();
            state.drop_nameless();
            Ok(())
        })
    }
}

/// Nobody can tell what becomes of writes to a file whose name has gone for good.
impl File for Handle {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.mount.call(Calls::All, |state, fault| {
            let Some(len) = state
                .inodes
                .get(&self.inode)
                .map(|inode| inode.len() as u64)
            else {
                return Ok(());
            };
            let mut fitting = bytes.len();
            if offset + bytes.len() as u64 > len {
                let room = len
                    .saturating_add(state.free_bytes())
                    .saturating_sub(offset);
                fitting = room.min(bytes.len() as u64) as usize;
            }
            let written = fault.map_or(fitting, |_| state.random.below(fitting + 1));
            if (1..bytes.len()).contains(&written) {
                state.tally.note("short write");
            }
            let inode = state
                .inodes
                .get_mut(&self.inode)
                .expect("it was just found");
            inode.write(offset as usize, &bytes[..written]);
            if fitting < bytes.len() {
                Err(full(state))
            } else {
                Ok(())
            }
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.mount.call(Calls::FileSyncs, |state, fault| {
            match (state.inodes.get_mut(&self.inode), fault) {
                (Some(inode), None) => inode.sync(),
                (Some(inode), Some(Fault::Error | Fault::LastingError)) => {
                    state.tally.note("failed sync");
                    inode.fail_sync(state.sector_bytes, &mut state.random, &mut state.tally);
                }
                (None, _) | (_, Some(Fault::Kill | Fault::PowerCut)) => {}
            }
            Ok(())
        })
    }

    fn map(&self) -> io::Result<Mapping> {
        self.mount.step(|state| {
            Ok(state
                .inodes
                .get_mut(&self.inode)
                .ok_or(ErrorKind::NotFound)?
                .map())
        })
    }

    fn forget_cache(&self) -> io::Result<()> {
        self.mount.step(|state| {
            if let Some(inode) = state.inodes.get_mut(&self.inode) {
                inode.forget_cache(&mut state.tally);
            }
            Ok(())
        })
    }
}
