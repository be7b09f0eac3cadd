//! Simulated disks and faults, and the workloads and checkers that run on them.
//! `docs/testing.md` says how to run and replay them.

#[cfg(any(madsim, feature = "checker"))]
pub mod checker;
#[cfg(madsim)]
pub mod cluster;
pub mod disk;
mod random;
pub mod store;
mod tally;

pub use disk::SimDisk;
pub use random::Random;
pub use tally::Tally;
