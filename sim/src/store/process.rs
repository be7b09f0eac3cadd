//! One life of the store, driven as a server drives it: each flush and chore is begun, run and
//! finished in separate steps, with calls in between.

use std::rc::Rc;

use larder_engine::{Chore, ChoreDone, Flush, Flushed, LargeValue, Map, Result, Store, Timestamp};

use super::setup::MAPS;

pub struct Process {
    pub store: Store,
    pub maps: Vec<Map>,
    flush: Option<Stage<Flush, Flushed>>,
    chore: Option<Stage<Chore, ChoreDone>>,
    /// A slow reader's value, and what it must turn out to be however the log moves on.
    pub pinned: Option<(LargeValue, Rc<[u8]>)>,
}

enum Stage<Work, Outcome> {
    Begun(Work),
    Ran(Outcome),
}

/// What one step of background work did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Idle,
    Began,
    WentOn,
}

impl Process {
    pub fn new(mut store: Store) -> Result<Self> {
        for (_, partitions) in MAPS {
            (0..partitions).for_each(|partition| store.set_leading(partition, true));
        }
        let maps = MAPS
            .iter()
            .map(|&(name, partitions)| store.map(name, partitions));
        Ok(Self {
            maps: maps.collect::<Result<_>>()?,
            store,
            flush: None,
            chore: None,
            pinned: None,
        })
    }

    pub fn is_flushing(&self) -> bool {
        self.flush.is_some()
    }

    pub fn is_in_chore(&self) -> bool {
        self.chore.is_some()
    }

    pub fn advance_flush(&mut self) -> Result<Progress> {
        match self.flush.take() {
            None => {
                self.flush = self.store.begin_flush().map(Stage::Begun);
                return Ok(if self.is_flushing() {
                    Progress::Began
                } else {
                    Progress::Idle
                });
            }
            Some(Stage::Begun(flush)) => self.flush = Some(Stage::Ran(flush.run())),
            Some(Stage::Ran(flushed)) => self.store.finish_flush(flushed)?,
        }
        Ok(Progress::WentOn)
    }

    pub fn advance_chore(&mut self, now: Timestamp) -> Result<Progress> {
        match self.chore.take() {
            None => {
                self.chore = self.store.next_chore(now).map(Stage::Begun);
                return Ok(if self.is_in_chore() {
                    Progress::Began
                } else {
                    Progress::Idle
                });
            }
            Some(Stage::Begun(chore)) => self.chore = Some(Stage::Ran(chore.run())),
            Some(Stage::Ran(done)) => self.store.finish_chore(done)?,
        }
        Ok(Progress::WentOn)
    }
}
