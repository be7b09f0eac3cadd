//! A disk that fails in every way that the engine must survive. Its seed fixes all that it does.
//!
//! ```
//! use larder_engine::{Database, Options, Timestamp};
//! use larder_sim::SimDisk;
//!
//! let disk = SimDisk::new(7, 512);
//! let open = || Database::open_on(disk.mount(), Options::default(), Timestamp::default);
//! let mut pantry = open()?;
//! let jars = pantry.map("jars")?;
//! pantry.put(jars, "jam", "plum")?;
//!
//! disk.cut_power();
//! assert!(pantry.put(jars, "jam", "quince").is_err());
//! assert_eq!(open()?.get(jars, "jam")?.as_deref(), Some(&b"plum"[..]));
//! # Ok::<(), larder_engine::Error>(())
//! ```

mod damage;
mod inode;
mod mount;
mod names;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use larder_engine::disk::Disk;

pub use damage::Harm;
use inode::Inode;
use names::Names;

use crate::{Random, Tally};

/// One machine's disk and page cache. Clones share them.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

/// What can befall a call. A write that it befalls is short, and a sync leaves pages marked clean
/// that were never written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The call fails.
    Error,
    /// The call fails, as does every later one until the disk is [healed](SimDisk::heal).
    LastingError,
    /// The process dies during the call.
    Kill,
    /// The power fails during the call.
    PowerCut,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Error, Self::LastingError, Self::Kill, Self::PowerCut];
}

/// The calls that count down to a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    All,
    FileSyncs,
}

struct Plan {
    counted: Calls,
    calls_left: u64,
    fault: Fault,
}

struct State {
    random: Random,
    sector_bytes: usize,
    capacity_bytes: u64,
    names: Names,
    inodes: BTreeMap<u64, Inode>,
    next_inode: u64,
    /// Counts crashes. A handle works only in the life that made it.
    life: u64,
    calls: u64,
    plan: Option<Plan>,
    broken: bool,
    alarm: Option<Box<dyn Fn(Fault) + Send>>,
    tally: Tally,
}

impl SimDisk {
    /// An empty disk on which a power cut spoils whole sectors. They must be no larger than the
    /// blocks of the store's `Geometry`.
    pub fn new(seed: u64, sector_bytes: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Random::new(seed),
            sector_bytes: sector_bytes as usize,
            capacity_bytes: u64::MAX,
            names: Names::default(),
            inodes: BTreeMap::new(),
            next_inode: 0,
            life: 0,
            calls: 0,
            plan: None,
            broken: false,
            alarm: None,
            tally: Tally::default(),
        })))
    }

    /// The disk as one process sees it. This and its files fail from the next crash on.
    pub fn mount(&self) -> Arc<dyn Disk> {
        Arc::new(mount::Mount::new(self))
    }

    /// A separate disk in the same state, unsynced writes included, with no fault planned.
    pub fn fork(&self, seed: u64) -> Self {
        let state = self.state();
        let fork = Self::new(seed, state.sector_bytes as u64);
        {
            let mut copy = fork.state();
            copy.capacity_bytes = state.capacity_bytes;
            copy.names = state.names.clone();
            copy.next_inode = state.next_inode;
            copy.inodes = state
                .inodes
                .iter()
                .map(|(&id, inode)| (id, inode.fork()))
                .collect();
        }
        fork
    }

    /// Ends the process. The page cache survives.
    pub fn kill(&self) {
        self.state().kill();
    }

    /// Ends the process, and leaves to chance whatever was not synced.
    pub fn cut_power(&self) {
        self.state().cut_power();
    }

    /// Lets `skipped` of the counted calls pass, and brings a fault on the next. This replaces any
    /// earlier plan, and outlasts crashes.
    pub fn plan(&self, fault: Fault, counted: Calls, skipped: u64) {
        self.state().plan = Some(Plan {
            counted,
            calls_left: skipped,
            fault,
        });
    }

    /// Has `alarm` told of each planned fault as it strikes. It must not call the disk.
    pub fn set_alarm(&self, alarm: impl Fn(Fault) + Send + 'static) {
        self.state().alarm = Some(Box::new(alarm));
    }

    /// Ends a lasting error, and forgets any planned fault.
    pub fn heal(&self) {
        let mut state = self.state();
        (state.plan, state.broken) = (None, false);
    }

    /// Files cannot be made or grow beyond this total. `u64::MAX` lifts the limit.
    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity_bytes = bytes;
    }

    /// The size of all files.
    pub fn used_bytes(&self) -> u64 {
        self.state().used_bytes()
    }

    /// Each file's name and length.
    pub fn files(&self) -> Vec<(String, u64)> {
        let state = self.state();
        let files = state.names.current().iter();
        files
            .map(|(name, id)| (name.clone(), state.inodes[id].len() as u64))
            .collect()
    }

    /// What a process would read in a file.
    pub fn read(&self, name: &str) -> Vec<u8> {
        self.state().named(name).contents()
    }

    /// What a power cut is sure to leave of a file.
    pub fn read_synced(&self, name: &str) -> Vec<u8> {
        self.state().named(name).synced().into()
    }

    /// How many calls have been made.
    pub fn calls(&self) -> u64 {
        self.state().calls
    }

    /// How many kills and power cuts there have been.
    pub fn crashes(&self) -> u64 {
        self.state().life
    }

    /// The faults that have taken effect. Every cut counts as a `"power cut"`.
    pub fn tally(&self) -> Tally {
        self.state().tally.clone()
    }

    /// One count from the [tally](SimDisk::tally).
    pub fn count(&self, event: &str) -> u64 {
        self.state().tally.count(event)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn kill(&mut self) {
        self.tally.note("kill");
        self.life += 1;
    }

    fn cut_power(&mut self) {
        self.tally.note("power cut");
        self.life += 1;
        self.names.cut_power(&mut self.random, &mut self.tally);
        self.drop_nameless();
        for inode in self.inodes.values_mut() {
            inode.cut_power(self.sector_bytes, &mut self.random, &mut self.tally);
        }
    }

    /// Counts a call, and says what befalls it.
    fn fault_for(&mut self, kind: Calls) -> Option<Fault> {
        self.calls += 1;
        if self.broken {
            return Some(Fault::Error);
        }
        let plan = self
            .plan
            .as_mut()
            .filter(|plan| [Calls::All, kind].contains(&plan.counted))?;
        if plan.calls_left > 0 {
            plan.calls_left -= 1;
            return None;
        }
        self.plan.take().map(|plan| plan.fault)
    }

    fn suffer(&mut self, fault: Fault) -> io::Error {
        match fault {
            Fault::Error => self.tally.note("error"),
            Fault::LastingError => {
                self.tally.note("lasting error");
                self.broken = true;
            }
            Fault::Kill => self.kill(),
            Fault::PowerCut => self.cut_power(),
        }
        if let Some(alarm) = &self.alarm {
            alarm(fault);
        }
        io::Error::other(format!("simulated fault: {fault:?}"))
    }

    fn used_bytes(&self) -> u64 {
        let ids = self.names.current().values();
        ids.map(|id| self.inodes[id].len() as u64).sum()
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used_bytes())
    }

    fn add_file(&mut self, name: &str, bytes: u64) -> u64 {
        let id = self.next_inode;
        self.next_inode += 1;
        self.inodes.insert(id, Inode::new(bytes as usize));
        self.names.create(name, id);
        id
    }

    fn named(&mut self, name: &str) -> &mut Inode {
        let id = self.names.current().get(name);
        id.and_then(|id| self.inodes.get_mut(id))
            .unwrap_or_else(|| panic!("no file {name}"))
    }

    /// Only when no change of name is unsynced, or a power cut could bring a file back.
    fn drop_nameless(&mut self) {
        let named: Vec<u64> = self.names.current().values().copied().collect();
        self.inodes.retain(|id, _| named.contains(id));
    }
}
