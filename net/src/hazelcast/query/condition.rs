//! The tree that a predicate becomes, whether it came as objects or as SQL.

use std::cmp::Ordering;
use std::sync::OnceLock;

use super::attribute::{Attribute, View};
use super::convert::{self, TARGETS};
use super::like::Like;
use super::scalar::Scalar;
use super::value::Value;
use super::{DEPTH_MAX, QueryError, Result, json};
use crate::pattern::Pattern;

const TESTS_MAX: usize = 10_000;
/// Each may take a megabyte and some milliseconds to compile.
const REGEXES_MAX: usize = 32;

pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    /// Is never flipped by a `not` around it.
    AsWritten(Box<Condition>),
    /// Holds if any value of the attribute passes.
    Test(Attribute, Test),
}

pub enum Test {
    OneOf {
        operands: Operands,
        or_null: bool,
    },
    Compare {
        operand: Operands,
        less: bool,
        equal: bool,
    },
    /// The lower bound, then the upper. Both are included.
    Between(Operands),
    Like(Like),
    Regex(Box<Pattern>),
    /// What a null pattern means.
    NullText,
}

/// Operands, converted once for each type of attribute that they meet.
pub struct Operands {
    given: Vec<Scalar<'static>>,
    converted: Box<[OnceLock<Result<Vec<Scalar<'static>>>>; TARGETS]>,
}

/// `None` is null.
pub type Operand = Option<Scalar<'static>>;

/// Makes conditions, and keeps count against the limits.
#[derive(Default)]
pub struct Builder {
    /// Whether `not (a < b)` becomes `a >= b`, which a null does not pass either.
    flips_comparisons: bool,
    depth: usize,
    tests: usize,
    regexes: usize,
}

impl Builder {
    pub fn new(flips_comparisons: bool) -> Self {
        Self {
            flips_comparisons,
            ..Self::default()
        }
    }

    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        match self.depth > DEPTH_MAX {
            true => Err(QueryError::past_limit("a predicate", DEPTH_MAX, "levels")),
            false => Ok(()),
        }
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    pub fn test(&mut self, attribute: &str, test: Test) -> Result<Condition> {
        self.tests += 1;
        if self.tests > TESTS_MAX {
            return Err(QueryError::past_limit(
                "a predicate",
                TESTS_MAX,
                "conditions",
            ));
        }
        Ok(Condition::Test(Attribute::parse(attribute)?, test))
    }

    pub fn regex(&mut self, pattern: Option<&str>) -> Result<Test> {
        self.regexes += 1;
        if self.regexes > REGEXES_MAX {
            return Err(QueryError::past_limit(
                "a predicate",
                REGEXES_MAX,
                "regular expressions",
            ));
        }
        match pattern.map(Pattern::new) {
            None => Ok(Test::NullText),
            Some(Ok(pattern)) => Ok(Test::Regex(Box::new(pattern))),
            Some(Err(cause)) => Err(QueryError::Argument(format!(
                "a predicate is refused: {cause}"
            ))),
        }
    }

    pub fn not(&self, condition: Condition) -> Condition {
        let each = |parts: Vec<_>| parts.into_iter().map(|part| self.not(part)).collect();
        match condition {
            _ if !self.flips_comparisons => Condition::Not(Box::new(condition)),
            Condition::All(parts) => Condition::Any(each(parts)),
            Condition::Any(parts) => Condition::All(each(parts)),
            Condition::Not(inner) => *inner,
            Condition::Test(
                attribute,
                Test::Compare {
                    operand,
                    less,
                    equal,
                },
            ) => {
                let (less, equal) = (!less, !equal);
                Condition::Test(
                    attribute,
                    Test::Compare {
                        operand,
                        less,
                        equal,
                    },
                )
            }
            _ => Condition::Not(Box::new(condition)),
        }
    }
}

impl Condition {
    pub fn holds(&self, view: &View) -> Result<bool> {
        let any_is = |wanted: bool, conditions: &[Condition]| {
            for condition in conditions {
                if condition.holds(view)? == wanted {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        match self {
            Self::All(conditions) => Ok(!any_is(false, conditions)?),
            Self::Any(conditions) => any_is(true, conditions),
            Self::Not(condition) => Ok(!condition.holds(view)?),
            Self::AsWritten(condition) => condition.holds(view),
            Self::Test(attribute, test) => attribute.visit(view, &mut |value| test.accepts(value)),
        }
    }
}

impl Test {
    pub fn one_of(operands: Vec<Operand>) -> Self {
        let or_null = operands.iter().any(Option::is_none);
        let operands = Operands::new(operands.into_iter().flatten().collect());
        Self::OneOf { operands, or_null }
    }

    pub fn compare(operand: Operand, less: bool, equal: bool) -> Result<Self> {
        let operand = Operands::new(vec![bound(operand)?]);
        Ok(Self::Compare {
            operand,
            less,
            equal,
        })
    }

    pub fn between(lower: Operand, upper: Operand) -> Result<Self> {
        Ok(Self::Between(Operands::new(vec![
            bound(lower)?,
            bound(upper)?,
        ])))
    }

    pub fn like(pattern: Option<&str>, ignores_case: bool) -> Self {
        pattern.map_or(Self::NullText, |pattern| {
            Self::Like(Like::new(pattern, ignores_case))
        })
    }

    fn accepts(&self, value: Value) -> Result<bool> {
        match value {
            Value::NestedJson(_) => Ok(false),
            Value::Scalar(Scalar::Json(text)) => match json::document(&text) {
                Some(Value::NestedJson(_)) | None => Err(QueryError::Argument(
                    "a whole JSON document cannot be compared; name one of its attributes".into(),
                )),
                Some(scalar) => self.accepts(scalar),
            },
            _ => match value.into_scalar()? {
                Some(scalar) => self.accepts_scalar(&scalar),
                None => Ok(matches!(
                    self,
                    Self::OneOf { or_null: true, .. } | Self::NullText
                )),
            },
        }
    }

    fn accepts_scalar(&self, value: &Scalar) -> Result<bool> {
        match (self, value) {
            (Self::OneOf { operands, .. }, _) => {
                let sorted = operands.converted_for(value, |operands| {
                    operands.retain(|operand| operand.order(value).is_some());
                    operands.sort_by(|a, b| a.order(b).unwrap_or(Ordering::Equal));
                })?;
                let first =
                    sorted.partition_point(|operand| operand.order(value) == Some(Ordering::Less));
                let mut ties = sorted[first..]
                    .iter()
                    .take_while(|operand| operand.order(value) == Some(Ordering::Equal));
                Ok(ties.any(|operand| operand.equals(value)))
            }
            (
                Self::Compare {
                    operand,
                    less,
                    equal,
                },
                _,
            ) => Ok(
                match value.compare(&operand.converted_for(value, |_| ())?[0])? {
                    Ordering::Less => *less,
                    Ordering::Equal => *equal,
                    Ordering::Greater => !*less,
                },
            ),
            (Self::Between(bounds), _) => {
                let bounds = bounds.converted_for(value, |_| ())?;
                Ok(value.compare(&bounds[0])?.is_ge() && value.compare(&bounds[1])?.is_le())
            }
            (Self::Like(like), Scalar::Text(text)) => like.matches(text),
            (Self::Regex(pattern), Scalar::Text(text)) => pattern
                .matches(text.as_bytes())
                .map_err(|cause| QueryError::Invalid(format!("a predicate failed: {cause}"))),
            (Self::NullText, Scalar::Text(_)) => Ok(false),
            _ => Err(QueryError::Invalid(format!(
                "a pattern cannot match an attribute of type {}; compare it instead",
                value.type_name()
            ))),
        }
    }
}

fn bound(operand: Operand) -> Result<Scalar<'static>> {
    operand.ok_or_else(|| {
        QueryError::Argument("nothing is above or below null; test for it with equal".into())
    })
}

impl Operands {
    fn new(given: Vec<Scalar<'static>>) -> Self {
        Self {
            given,
            converted: Box::default(),
        }
    }

    /// The operands in `attribute`'s type. `arrange` sees them once, when they are converted.
    fn converted_for(
        &self,
        attribute: &Scalar,
        arrange: impl FnOnce(&mut Vec<Scalar<'static>>),
    ) -> Result<&[Scalar<'static>]> {
        let converted = self.converted[convert::target(attribute)].get_or_init(|| {
            let each = self
                .given
                .iter()
                .map(|operand| convert::convert(operand, attribute));
            let mut converted = each.collect::<Result<_>>()?;
            arrange(&mut converted);
            Ok(converted)
        });
        converted.as_deref().map_err(QueryError::clone)
    }
}
