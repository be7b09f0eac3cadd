//! SQL's patterns: `%` for any run of characters, `_` for one, and a backslash to escape those two.

use super::{QueryError, Result};

/// Bounds the work on one text, beyond reading it a few times.
const RETRIES_MAX: usize = 1 << 20;
const PASSES_MAX: usize = 16;

pub struct Like {
    parts: Vec<Part>,
    ignores_case: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Run,
    One,
    Literal(char),
}

impl Like {
    pub fn new(pattern: &str, ignores_case: bool) -> Self {
        let mut like = Self {
            parts: Vec::new(),
            ignores_case,
        };
        let mut letters = pattern.chars().peekable();
        while let Some(letter) = letters.next() {
            like.parts.push(match letter {
                '%' => Part::Run,
                '_' => Part::One,
                '\\' => Part::Literal(letters.next_if(|next| "%_".contains(*next)).unwrap_or('\\')),
                _ => Part::Literal(like.fold(letter)),
            });
        }
        like.parts
            .dedup_by(|a, b| (*a, *b) == (Part::Run, Part::Run));
        like
    }

    /// Java's rule: to upper case and back, one character for one.
    fn fold(&self, letter: char) -> char {
        if !self.ignores_case {
            return letter;
        }
        let mut upper = letter.to_uppercase();
        let upper = if upper.len() == 1 { upper.next() } else { None };
        upper
            .unwrap_or(letter)
            .to_lowercase()
            .next()
            .unwrap_or(letter)
    }

    pub fn matches(&self, text: &str) -> Result<bool> {
        let (mut parts, mut letters) = (&self.parts[..], text.chars());
        // Only the latest `%` ever needs to take more.
        let mut retry = None;
        for _ in 0..RETRIES_MAX + PASSES_MAX * text.len() {
            match parts {
                [Part::Run] => return Ok(true),
                [Part::Run, rest @ ..] => {
                    parts = rest;
                    retry = Some((rest, letters.clone()));
                    continue;
                }
                _ => {}
            }
            let Some(letter) = letters.next() else {
                return Ok(parts.is_empty());
            };
            match (parts, &mut retry) {
                ([Part::One, rest @ ..], _) => parts = rest,
                ([Part::Literal(wanted), rest @ ..], _) if *wanted == self.fold(letter) => {
                    parts = rest
                }
                (_, Some((after_run, from))) => {
                    from.next();
                    (parts, letters) = (after_run, from.clone());
                }
                (_, None) => return Ok(false),
            }
        }
        Err(QueryError::Invalid(
            "a LIKE pattern is too costly on one of the values; shorten it".into(),
        ))
    }
}
