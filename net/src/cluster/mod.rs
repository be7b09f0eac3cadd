//! What the members agree on, and how they reach each other.

mod table;

pub use table::{Command, Edit, Epoch, Incarnation, Loss, MemberId, Partition, Seat, Table};
