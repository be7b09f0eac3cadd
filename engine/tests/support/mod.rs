//! What the property tests share.

use std::io;
use std::path::Path;
use std::sync::Arc;

use larder_engine::disk::{Disk, File, Medium, Memory};
use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;

/// The same cases every time, unless `PROPTEST_RNG_SEED` names others.
pub fn config(cases: u32) -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = match config.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        chosen => chosen,
    };
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        ..config
    }
}

/// Memory that passes for a real disk, so that the store writes checkpoints.
#[derive(Default)]
pub struct Checkpointed(Memory);

impl Disk for Checkpointed {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn medium(&self) -> Medium {
        Medium::CopyOnWrite
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>> {
        self.0.create(name, bytes)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.0.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}
