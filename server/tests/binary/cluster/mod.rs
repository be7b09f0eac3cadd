//! Three members on loopback.

mod failures;
mod founding;
mod serving;
mod status;
mod trio;
