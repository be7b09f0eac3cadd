//! Several members on one host.

mod crowd;
mod discovery;
mod failures;
mod founding;
mod membership;
mod serving;
mod status;
mod trio;

pub use trio::Reserved;
