//! Decodes Hazelcast's built-in predicates.

use super::attribute::View;
use super::blob::{Reader, type_id};
use super::condition::{Builder, Condition, Operand, Test};
use super::scalar::Scalar;
use super::{Entry, QueryError, Result, sql};

const FACTORY: i32 = -20;
const BYTES_MAX: usize = 4 << 20;

mod class {
    pub const SQL: i32 = 0;
    pub const AND: i32 = 1;
    pub const BETWEEN: i32 = 2;
    pub const EQUAL: i32 = 3;
    pub const COMPARE: i32 = 4;
    pub const LIKE: i32 = 5;
    pub const ILIKE: i32 = 6;
    pub const IN: i32 = 7;
    pub const INSTANCE_OF: i32 = 8;
    pub const NOT_EQUAL: i32 = 9;
    pub const NOT: i32 = 10;
    pub const OR: i32 = 11;
    pub const REGEX: i32 = 12;
    pub const FALSE: i32 = 13;
    pub const TRUE: i32 = 14;
    pub const PAGING: i32 = 15;
    pub const PARTITION: i32 = 16;
    pub const PARTITIONS: i32 = 21;
}

pub struct Predicate {
    condition: Condition,
    partition_keys: Option<Vec<Vec<u8>>>,
    is_paging: bool,
}

impl Predicate {
    /// For a query. Hazelcast's optimizer turns `not (a < 1)` into `a >= 1`, so a null passes neither.
    pub fn parse(blob: &[u8]) -> Result<Self> {
        Self::decode(blob, true)
    }

    /// For a listener or `removeAll`, where Hazelcast takes each `not` as it is written.
    pub fn parse_filter(blob: &[u8]) -> Result<Self> {
        Self::decode(blob, false)
    }

    fn decode(blob: &[u8], flips_comparisons: bool) -> Result<Self> {
        if blob.len() > BYTES_MAX {
            return Err(QueryError::past_limit("a predicate", BYTES_MAX, "bytes"));
        }
        let mut decoder = Decoder {
            reader: Reader::object(blob)?,
            builder: Builder::new(flips_comparisons),
        };
        let mut class = decoder.class()?;
        let partition_keys = match class {
            class::PARTITION => Some(vec![decoder.partition_key()?]),
            class::PARTITIONS => Some(decoder.partition_keys()?),
            _ => None,
        };
        if partition_keys.is_some() {
            class = decoder.class()?;
        }
        let is_paging = class == class::PAGING;
        let condition = match is_paging {
            true => decoder.inside_paging()?,
            false => decoder.body(class)?,
        };
        Ok(Self {
            condition,
            partition_keys,
            is_paging,
        })
    }

    /// Takes no account of partitions or pages.
    pub fn matches(&self, entry: &Entry) -> Result<bool> {
        self.condition.holds(&View::new(entry))
    }

    /// The keys, as blobs, whose partitions alone are to be searched.
    pub fn partition_keys(&self) -> Option<&[Vec<u8>]> {
        self.partition_keys.as_deref()
    }

    pub fn is_paging(&self) -> bool {
        self.is_paging
    }
}

struct Decoder<'a> {
    reader: Reader<'a>,
    builder: Builder,
}

impl Decoder<'_> {
    fn class(&mut self) -> Result<i32> {
        self.reader.class_in(FACTORY)?.ok_or_else(custom)
    }

    fn condition(&mut self) -> Result<Condition> {
        self.builder.descend()?;
        let class = self.class()?;
        let condition = self.body(class)?;
        self.builder.ascend();
        Ok(condition)
    }

    fn body(&mut self, class: i32) -> Result<Condition> {
        match class {
            class::SQL => sql::parse(&self.reader.text()?, &mut self.builder),
            class::AND => self.list(Self::condition).map(Condition::All),
            class::OR => self.list(Self::condition).map(Condition::Any),
            class::NOT => self.condition().map(|inner| self.builder.not(inner)),
            class::TRUE => Ok(Condition::All(Vec::new())),
            class::FALSE => Ok(Condition::Any(Vec::new())),
            class::NOT_EQUAL => self.test(class::EQUAL).map(|equal| self.builder.not(equal)),
            class::BETWEEN
            | class::EQUAL
            | class::COMPARE
            | class::IN
            | class::LIKE
            | class::ILIKE
            | class::REGEX => self.test(class),
            class::INSTANCE_OF => Err(QueryError::needs_jvm(
                "the instanceOf predicate",
                "store the type in a field, and compare that",
            )),
            class::PAGING | class::PARTITION | class::PARTITIONS => Err(QueryError::Argument(
                "a paging or partition predicate is inside another; put it outermost".into(),
            )),
            _ => Err(custom()),
        }
    }

    fn test(&mut self, class: i32) -> Result<Condition> {
        let attribute = self.reader.text()?;
        let test = match class {
            class::EQUAL => Test::one_of(vec![self.operand()?]),
            class::IN => Test::one_of(self.list(Self::operand)?),
            class::BETWEEN => {
                let upper = self.operand()?;
                Test::between(self.operand()?, upper)?
            }
            class::COMPARE => {
                let (operand, equal) = (self.operand()?, self.reader.bool()?);
                Test::compare(operand, self.reader.bool()?, equal)?
            }
            class::REGEX => self
                .builder
                .regex(self.reader.nullable_text()?.as_deref())?,
            _ => Test::like(
                self.reader.nullable_text()?.as_deref(),
                class != class::LIKE,
            ),
        };
        self.builder.test(&attribute, test)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.reader.size()?).map(|_| item(self)).collect()
    }

    /// A nested object has no length, so nothing can be read past one of an unknown type.
    fn operand(&mut self) -> Result<Operand> {
        let id = self.reader.i32()?;
        match Scalar::read(id, &mut self.reader)? {
            None if id != type_id::NULL => Err(QueryError::needs_jvm(
                &format!("an operand or partition key of serializer type {id}"),
                "pass a string, a number, a date or a UUID, and an enum by its name",
            )),
            scalar => Ok(scalar.map(Scalar::into_owned)),
        }
    }

    fn partition_key(&mut self) -> Result<Vec<u8>> {
        let key = self.operand()?.map(|key| key.to_blob());
        key.ok_or_else(|| QueryError::Argument("a partition key is null; pass a key".into()))
    }

    fn partition_keys(&mut self) -> Result<Vec<Vec<u8>>> {
        match self.reader.i32()? {
            type_id::HASH_SET | type_id::LINKED_HASH_SET => self.list(Self::partition_key),
            _ => Err(QueryError::needs_jvm(
                "this kind of set of partition keys",
                "pass them in a HashSet",
            )),
        }
    }

    /// The page and its anchors, which follow, matter only in the messages made for paging.
    fn inside_paging(&mut self) -> Result<Condition> {
        // Java's client starts with the name of a namespace, or a null string. Others do not.
        if !matches!(
            { self.reader }.i32()?,
            type_id::NULL | ..=type_id::DATA_SERIALIZABLE
        ) {
            self.reader.nullable_text()?;
        }
        match { self.reader }.i32()? {
            type_id::NULL => self.body(class::TRUE),
            _ => self.condition(),
        }
    }
}

fn custom() -> QueryError {
    QueryError::needs_jvm(
        "a custom predicate",
        "combine the built-in ones, or filter on the client",
    )
}
