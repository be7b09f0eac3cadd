//! What the `peers` bench and the `scale` binary share.

pub mod data;
pub mod folder;
pub mod table;
