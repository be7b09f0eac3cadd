//! Looks inside Hazelcast's serialized data, to filter, page, aggregate and project entries.
//!
//! It knows the built-in scalars, JSON, Compact and Portable, in big-endian order. Any other value
//! is opaque. Answers follow a Hazelcast member's, with Java's rules for numbers and text. Nothing
//! here waits or does I/O, and a blob always includes its 8-byte header.

mod aggregator;
mod attribute;
mod blob;
mod calendar;
mod compact;
mod condition;
mod convert;
mod decimal;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod json;
mod like;
mod pager;
mod portable;
mod predicate;
mod projection;
mod scalar;
mod schema;
mod sql;
#[cfg(test)]
mod tests;
mod value;

pub use aggregator::Aggregator;
pub use blob::{partition_hash, string_blob};
#[cfg(fuzzing)]
pub use fuzzing::fuzz;
pub use pager::{Pager, PagingRequest};
pub use predicate::Predicate;
pub use projection::Projection;
pub use schema::{Schema, Schemas};

/// Bounds every recursion: in predicates, in attribute paths and in values.
const DEPTH_MAX: usize = 128;

/// A map's entry, with the schemas that its Compact parts may name.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub schemas: &'a Schemas,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    /// Only a member that runs the user's classes could answer.
    #[error("{0}")]
    NeedsJvm(String),
    /// The bytes make no sense, or pass a limit of size or nesting.
    #[error("{0}")]
    Malformed(String),
    /// The query does not fit the data.
    #[error("{0}")]
    Invalid(String),
    /// Hazelcast throws an `IllegalArgumentException` for this.
    #[error("{0}")]
    Argument(String),
    /// The call has changed nothing, and can be repeated with the schema.
    #[error(
        "the Compact schema {0} is unknown; write the value again, so that its client sends it"
    )]
    UnknownSchema(i64),
}

type Result<T> = std::result::Result<T, QueryError>;

impl QueryError {
    fn needs_jvm(feature: &str, alternative: &str) -> Self {
        Self::NeedsJvm(format!(
            "{feature} needs a JVM, which Larder does not have; {alternative}"
        ))
    }

    fn opaque(type_id: i32) -> Self {
        Self::needs_jvm(
            &format!("a query inside an object of serializer type {type_id}"),
            "store it as Compact or JSON, or filter on the client",
        )
    }

    fn damaged(cause: &str) -> Self {
        Self::Malformed(format!(
            "serialized data {cause}; check the client's serializers, and that it writes big-endian"
        ))
    }

    fn past_limit(what: &str, limit: usize, unit: &str) -> Self {
        Self::Malformed(format!(
            "{what} is past the limit of {limit} {unit}; make it smaller"
        ))
    }
}

/// The start of a user's text, made safe for an error message.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
