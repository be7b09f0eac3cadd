//! The real binary, run as users run it. Tests that need more than Cargo are ignored unless asked
//! for, and `.ci/run` asks.

mod bad_clients;
mod cluster;
mod commands;
mod durability;
mod embedded;
mod full_disk;
mod harness;
mod settings;
mod start;
