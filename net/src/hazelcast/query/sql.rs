//! The SQL predicate, which is a small WHERE clause and not the SQL service.
//!
//! ```text
//! either = both {OR both}
//! both   = factor {AND factor}
//! factor = NOT factor | "(" either ")" | word [[NOT] test]
//! test   = (= | == | != | <> | < | <= | > | >= | LIKE | ILIKE | REGEX) word
//!        | BETWEEN word AND word | IN "(" word {"," word} ")"
//! ```
//!
//! Every operand is text, quoted or not, until it meets an attribute and takes its type.

use std::borrow::Cow;

use super::condition::{Builder, Condition, Operand, Test};
use super::scalar::Scalar;
use super::{QueryError, Result, quoted};

/// Longer ones come before their prefixes.
const SYMBOLS: [&str; 11] = ["==", "!=", "<>", "<=", ">=", "=", "<", ">", "(", ")", ","];
const KEYWORDS: [&str; 8] = [
    "and", "or", "not", "between", "in", "like", "ilike", "regex",
];

pub fn parse(sql: &str, builder: &mut Builder) -> Result<Condition> {
    let mut parser = Parser {
        rest: sql.trim_start(),
        builder,
    };
    let condition = parser.either()?;
    match parser.rest {
        "" => Ok(condition),
        _ => Err(parser.expected("AND, OR or the end")),
    }
}

struct Parser<'a> {
    /// Never starts with a blank.
    rest: &'a str,
    builder: &'a mut Builder,
}

impl<'a> Parser<'a> {
    fn either(&mut self) -> Result<Condition> {
        self.joined("or", Self::both, Condition::Any)
    }

    fn both(&mut self) -> Result<Condition> {
        self.joined("and", Self::factor, Condition::All)
    }

    fn joined(
        &mut self,
        keyword: &str,
        part: fn(&mut Self) -> Result<Condition>,
        join: fn(Vec<Condition>) -> Condition,
    ) -> Result<Condition> {
        let mut parts = vec![part(self)?];
        while self.accept(keyword) {
            parts.push(part(self)?);
        }
        Ok(match parts.len() {
            1 => parts.remove(0),
            _ => join(parts),
        })
    }

    fn factor(&mut self) -> Result<Condition> {
        self.builder.descend()?;
        let condition = if self.accept("not") {
            let inner = self.factor()?;
            self.builder.not(inner)
        } else if self.accept("(") {
            let inner = self.either()?;
            self.require(")")?;
            inner
        } else {
            self.comparison()?
        };
        self.builder.ascend();
        Ok(condition)
    }

    fn comparison(&mut self) -> Result<Condition> {
        let name = self.word()?;
        let negated = self.accept("not");
        let unequal = self.accept("!=") || self.accept("<>");
        let test = match unequal {
            true => Test::one_of(vec![self.operand()?]),
            false => self.test(negated)?,
        };
        // A leading `%` hides a comparison from indexes, and from the rest of the optimizer too.
        let hidden = name.strip_prefix('%');
        let name = hidden.unwrap_or(&name);
        let mut condition = self
            .builder
            .test(name.strip_prefix("this.").unwrap_or(name), test)?;
        if hidden.is_some() {
            condition = Condition::AsWritten(Box::new(condition));
        }
        Ok(match negated != unequal {
            true => self.builder.not(condition),
            false => condition,
        })
    }

    fn test(&mut self, required: bool) -> Result<Test> {
        if self.accept("=") || self.accept("==") {
            return Ok(Test::one_of(vec![self.operand()?]));
        }
        if let Some(symbol) = ["<", "<=", ">", ">="]
            .into_iter()
            .find(|symbol| self.accept(symbol))
        {
            return Test::compare(self.operand()?, symbol.contains('<'), symbol.contains('='));
        }
        if let Some(keyword) = ["like", "ilike"]
            .into_iter()
            .find(|keyword| self.accept(keyword))
        {
            return Ok(Test::like(
                self.nullable_word()?.as_deref(),
                keyword == "ilike",
            ));
        }
        if self.accept("regex") {
            let pattern = self.nullable_word()?;
            return self.builder.regex(pattern.as_deref());
        }
        if self.accept("between") {
            let lower = self.operand()?;
            self.require("and")?;
            return Test::between(lower, self.operand()?);
        }
        if self.accept("in") {
            self.require("(")?;
            // Hazelcast reads `null` as a word here.
            let mut operands = vec![Some(text(self.word()?))];
            while self.accept(",") {
                operands.push(Some(text(self.word()?)));
            }
            self.require(")")?;
            return Ok(Test::one_of(operands));
        }
        match required {
            true => Err(self.expected("IN, LIKE, ILIKE, REGEX or BETWEEN")),
            false => Ok(Test::one_of(vec![Some(text("true".into()))])),
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        Ok(self.nullable_word()?.map(text))
    }

    fn nullable_word(&mut self) -> Result<Option<Cow<'a, str>>> {
        (!self.accept("null")).then(|| self.word()).transpose()
    }

    fn word(&mut self) -> Result<Cow<'a, str>> {
        let token = self.peek();
        let mut reserved = SYMBOLS.iter().chain(&KEYWORDS).chain(&[""]);
        if reserved.any(|reserved| token.eq_ignore_ascii_case(reserved)) {
            return Err(self.expected("an attribute or a value"));
        }
        let word = match token.strip_prefix('\'') {
            None => token.into(),
            Some("") => return Err(self.expected("a closing quote")),
            Some(inner) => inner[..inner.len() - 1].replace("''", "'").into(),
        };
        self.skip(token);
        Ok(word)
    }

    /// The next token. A quote that is never closed is one by itself.
    fn peek(&self) -> &'a str {
        let rest = self.rest;
        if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            return symbol;
        }
        let mut end = 0;
        // A doubled quote looks like two quoted texts with nothing between.
        while rest[end..].starts_with('\'') {
            match rest[end + 1..].find('\'') {
                Some(length) => end += length + 2,
                None => return "'",
            }
        }
        if end == 0 {
            let ends_word = |letter: char| letter.is_whitespace() || "()=<>!,'".contains(letter);
            end = rest.find(ends_word).unwrap_or(rest.len());
        }
        &rest[..end]
    }

    fn skip(&mut self, token: &str) {
        self.rest = self.rest[token.len()..].trim_start();
    }

    fn accept(&mut self, wanted: &str) -> bool {
        let found = self.peek().eq_ignore_ascii_case(wanted);
        if found {
            self.skip(wanted);
        }
        found
    }

    fn require(&mut self, wanted: &str) -> Result<()> {
        match self.accept(wanted) {
            true => Ok(()),
            false => Err(self.expected(&format!("{wanted:?}"))),
        }
    }

    fn expected(&self, wanted: &str) -> QueryError {
        let place = match self.rest {
            "" => "its end".into(),
            rest => quoted(rest),
        };
        QueryError::Argument(format!(
            "the SQL predicate needs {wanted} at {place}; correct it"
        ))
    }
}

fn text(word: Cow<str>) -> Scalar<'static> {
    Scalar::Text(word.into_owned().into())
}
