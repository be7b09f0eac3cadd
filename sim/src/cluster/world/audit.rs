//! A look behind an answer: the value that a client is told of must already be on the disk of every
//! in-sync copy. Otherwise only a crash at just the wrong moment would show that it was not.

use larder_engine::Durability;
use memchr::memmem;

use super::World;
use super::machine::HEADER_BYTES;
use crate::SimDisk;
use crate::cluster::request::{Answer, Key, Request, Space};
use crate::cluster::violation::Invariant;

impl World {
    pub(in crate::cluster) fn audit(&self, key: &Key, request: &Request, answer: &Answer) {
        let told = match (request, answer) {
            (_, Answer::Value(Some(value))) => Some(value),
            (_, Answer::Done | Answer::Value(None) | Answer::Flag(true)) => request.value(),
            _ => None,
        };
        // A value that may have been overwritten may have been compacted away, too.
        let Some(value) = told.filter(|&it| self.history().last_value(key) == Some(it)) else {
            return;
        };
        if self.setup().durability == Durability::Relaxed {
            return;
        }
        let partition = match key.space {
            Space::Spread => self.partition_of(&key.name),
            Space::Whole => 0,
            Space::Pair | Space::Cache | Space::Grid => return,
        };
        let record = format!("{}{value}", key.name);
        for member in self.in_sync(partition) {
            let is_harmed = self.machine(member).is_harmed;
            if !is_harmed && !has_synced(&self.disk(member), record.as_bytes()) {
                self.journal().violate(Invariant::Durable.broken(format!(
                    "a client knows that {key} is {value}, which member {member} has not synced"
                )));
            }
        }
    }
}

fn has_synced(disk: &SimDisk, record: &[u8]) -> bool {
    let files = disk.files().into_iter().rev();
    let mut following = Vec::new();
    files
        .filter(|(name, _)| name.ends_with(".segment") && !name.starts_with("cluster"))
        .any(|(name, _)| {
            let mut bytes = disk.read_synced(&name);
            // A record may run on into the next segment.
            bytes.append(&mut following);
            let log = bytes.get(HEADER_BYTES as usize..).unwrap_or_default();
            following.extend(log.iter().take(record.len()));
            memmem::find(log, record).is_some()
        })
}
