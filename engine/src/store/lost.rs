//! Entries whose records are lost. Each keeps its row, so that its key fails and is never absent.

use std::ops::Range;

use super::Store;
use crate::format::record::{Body, Draft, Kind, Target};
use crate::index::{At, Place};
use crate::replica::Home;

impl Store {
    /// Points an entry to a record that says where its own was damaged.
    pub(crate) fn append_lost(&mut self, map: u16, at: At, damaged: Range<u64>) {
        let (home, old) = Home::of(map, &self.maps[usize::from(map)].index, at);
        let place = self.log_lost(home, old.position(self.log.start()), damaged);
        self.maps[usize::from(map)].index.replace(at, place);
        self.note_loss(home, old, place);
    }

    /// Adds an entry that another copy has lost.
    pub(crate) fn insert_lost(&mut self, home: Home) -> Place {
        // The record names itself, so that replay finds no entry for it to replace.
        let position = self.log.end();
        let place = self.log_lost(home, position, position..position);
        let index = &mut self.maps[usize::from(home.map)].index;
        index.insert(home.partition, home.hash, place);
        place
    }

    fn log_lost(&mut self, home: Home, position: u64, damaged: Range<u64>) -> Place {
        let hash = home.hash;
        let key = Target { hash, position }.encode();
        let value = [damaged.start, damaged.end].map(u64::to_le_bytes).concat();
        let draft = Draft {
            body: Body::Small(&value),
            ..Draft::bare(Kind::Lost, home.map, home.partition, 0, &key)
        };
        self.log.append(&draft, None)
    }
}
