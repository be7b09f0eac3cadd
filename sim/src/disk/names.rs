//! The directory. Until it is synced, a power cut keeps any subset of its changes.

use std::collections::BTreeMap;

use crate::{Random, Tally};

/// From names to inode numbers.
type Listing = BTreeMap<String, u64>;

#[derive(Clone, Default)]
pub struct Names {
    current: Listing,
    durable: Listing,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
struct Change {
    inode: u64,
    new_name: Option<String>,
    if_undone: &'static str,
}

impl Change {
    fn apply(&self, listing: &mut Listing) {
        listing.retain(|_, inode| *inode != self.inode);
        listing.extend(self.new_name.clone().map(|name| (name, self.inode)));
    }
}

impl Names {
    pub fn current(&self) -> &Listing {
        &self.current
    }

    pub fn create(&mut self, name: &str, inode: u64) {
        self.change(inode, Some(name), "create undone");
    }

    pub fn rename(&mut self, inode: u64, name: &str) {
        self.change(inode, Some(name), "rename undone");
    }

    pub fn remove(&mut self, inode: u64) {
        self.change(inode, None, "removal undone");
    }

    pub fn sync(&mut self) {
        self.unsynced
            .drain(..)
            .for_each(|change| change.apply(&mut self.durable));
    }

    pub fn cut_power(&mut self, random: &mut Random, tally: &mut Tally) {
        for change in self.unsynced.drain(..) {
            if random.one_in(2) {
                tally.note(change.if_undone);
            } else {
                change.apply(&mut self.durable);
            }
        }
        self.current = self.durable.clone();
    }

    fn change(&mut self, inode: u64, new_name: Option<&str>, if_undone: &'static str) {
        let change = Change {
            inode,
            new_name: new_name.map(String::from),
            if_undone,
        };
        change.apply(&mut self.current);
        self.unsynced.push(change);
    }
}
