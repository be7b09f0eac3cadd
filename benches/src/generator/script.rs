//! Which requests a connection sends, and what the server must hold when each arrives.

use clap::ValueEnum;

use super::Load;
use super::data::{Key, scramble};

/// One conditional write in this many names a key that was written before.
const REPEAT_ONE_IN: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Work {
    /// Read keys at random
    Get,
    /// Write keys at random
    Put,
    /// Write every key in turn
    Fill,
    /// Read every key in turn
    Check,
    /// Write unless present (SET NX); nine keys in ten are new
    PutIfAbsent,
    /// The same, answering with the old value (SET NX GET), as deduplication does
    GetAndPutIfAbsent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Get,
    Put,
    PutIfAbsent { present: bool },
    GetAndPutIfAbsent { present: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub op: Op,
    pub key: Key,
}

/// The endless requests of a load.
pub struct Script {
    work: Work,
    first_key: u64,
    keys: u64,
    issued: u64,
    seed: u64,
    /// Each connection creates its own keys and repeats only those. Order within a connection
    /// is then enough to know every answer.
    created: Vec<u64>,
}

impl Script {
    /// Scripts with unrelated seeds create different new keys, so a server can be loaded again.
    pub fn new(load: &Load, seed: u64) -> Self {
        Self {
            work: load.work,
            first_key: load.first_key,
            keys: load.keys.into(),
            issued: 0,
            seed,
            created: vec![0; load.connections as usize],
        }
    }

    pub fn issued(&self) -> u64 {
        self.issued
    }

    pub fn next(&mut self, connection: usize) -> Request {
        let random = scramble(self.seed.wrapping_add(self.issued));
        let (op, number) = match self.work {
            Work::Get => (Op::Get, below(self.keys, random)),
            Work::Put => (Op::Put, below(self.keys, random)),
            Work::Fill => (Op::Put, self.issued % self.keys),
            Work::Check => (Op::Get, self.issued % self.keys),
            Work::PutIfAbsent => {
                let (number, present) = self.mostly_new(connection, random);
                (Op::PutIfAbsent { present }, number)
            }
            Work::GetAndPutIfAbsent => {
                let (number, present) = self.mostly_new(connection, random);
                (Op::GetAndPutIfAbsent { present }, number)
            }
        };
        self.issued += 1;
        let key = Key::numbered(self.first_key + number);
        Request { op, key }
    }

    /// A key's number, and whether it was used before.
    fn mostly_new(&mut self, connection: usize, random: u64) -> (u64, bool) {
        let created = self.created[connection];
        let present = created > 0 && random.is_multiple_of(REPEAT_ONE_IN);
        let nth = if present {
            below(created, random)
        } else {
            self.created[connection] += 1;
            created
        };
        // The top bit keeps these apart from the keys that `Fill` writes.
        let first = 1 << 63 | self.seed >> 2;
        let offset = nth * self.created.len() as u64 + connection as u64;
        (first + offset, present)
    }
}

fn below(limit: u64, random: u64) -> u64 {
    ((u128::from(random) * u128::from(limit)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    fn script(work: Work) -> Script {
        let fill = Load::fill(100, 64, 1);
        Script::new(&Load { work, ..fill }, 7)
    }

    #[test]
    fn a_key_is_expected_only_where_the_same_connection_wrote_it() {
        let mut script = script(Work::PutIfAbsent);
        let mut writers = HashMap::new();
        for connection in (0..3).cycle().take(10_000) {
            let Request { op, key } = script.next(connection);
            let writer = writers.insert(key, connection);
            let present = writer.is_some();
            assert_eq!(op, Op::PutIfAbsent { present });
            assert!(writer.is_none_or(|writer| writer == connection));
        }
        assert!((8_800..9_200).contains(&writers.len()));
    }

    #[test]
    fn reads_cover_exactly_the_keys_that_a_fill_wrote() {
        let keys = |work, requests| {
            let mut script = script(work);
            let keys = (0..requests).map(|_| script.next(0).key);
            keys.collect::<HashSet<_>>()
        };
        assert_eq!(keys(Work::Fill, 100), keys(Work::Get, 10_000));
        assert_eq!(keys(Work::Fill, 100), keys(Work::Check, 100));
    }
}
