//! Java's regular expressions, which must match a whole key or attribute.
//!
//! The syntax is nearly the library's. What would mean something else is rewritten here, because
//! a pattern that matches too much deletes too much.

use fancy_regex::{Regex, RegexBuilder};

/// Bounds the work on one key, for patterns with look-around or back-references.
const BACKTRACKS_MAX: usize = 100_000;
/// Together these bound the memory of a pattern, which may compile to many parts.
const PATTERN_BYTES_MAX: usize = 1024;
const COMPILED_PART_BYTES_MAX: usize = 1 << 20;

pub struct Pattern(Regex);

impl Pattern {
    /// `encoded` is in Java's modified UTF-8.
    pub fn decode(encoded: &[u8]) -> Result<Self, String> {
        let java = simd_cesu8::mutf8::decode(encoded).map_err(|_| "its pattern is not text")?;
        Self::new(&java)
    }

    pub fn new(java: &str) -> Result<Self, String> {
        if java.len() > PATTERN_BYTES_MAX {
            return Err(format!(
                "its pattern is over {PATTERN_BYTES_MAX} bytes; shorten it"
            ));
        }
        let translated = translate(java).ok_or_else(|| {
            format!(
                "its pattern {java:?} has an escape or a group that is not supported; rewrite it"
            )
        })?;
        let compile = |text: &str| {
            RegexBuilder::new(text)
                .backtrack_limit(BACKTRACKS_MAX)
                .delegate_size_limit(COMPILED_PART_BYTES_MAX)
                .build()
        };
        // Alone first, or a stray bracket could pair with the ones around it.
        let whole = compile(&translated).and_then(|_| compile(&format!(r"\A(?:{translated})\z")));
        whole.map(Self).map_err(|error| {
            format!(
                "its pattern {java:?} is invalid ({:?}); correct it",
                error.to_string()
            )
        })
    }

    pub fn matches(&self, key: &[u8]) -> Result<bool, String> {
        let matched = self.0.is_match(&*String::from_utf8_lossy(key));
        matched.map_err(|error| format!("its pattern is too costly ({error}); simplify it"))
    }
}

/// Lets through only what both sides know. The library also has recursion, which can expand
/// without bound.
fn translate(java: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), java);
    let (mut class_depth, mut sets_flags) = (0_usize, false);
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '\\' => rest = translate_escape(rest, &mut out)?,
            // Java's dot stops at every kind of line end, unless a flag says otherwise.
            '.' if class_depth == 0 && !sets_flags => out += r"[^\n\r\x{85}\x{2028}\x{2029}]",
            // These have a meaning inside the library's brackets, and none inside Java's.
            ':' | '~' if class_depth > 0 => push_literal(next, &mut out),
            '-' if class_depth > 0 && out.ends_with('-') => push_literal(next, &mut out),
            _ => {
                match next {
                    '[' => class_depth += 1,
                    ']' => class_depth = class_depth.saturating_sub(1),
                    // Escaped, in case the library does not agree that this is inside brackets.
                    '(' if class_depth > 0 => out.push('\\'),
                    '(' if rest.starts_with(['?', '*']) => {
                        let group = rest.strip_prefix('?')?;
                        let after_flags = group.trim_start_matches(['i', 'm', 's', 'u', '-']);
                        let flags = &group[..group.len() - after_flags.len()];
                        sets_flags |= flags.contains('s');
                        after_flags.strip_prefix([':', '=', '!', '>', '<', ')'])?;
                    }
                    _ => {}
                }
                out.push(next);
            }
        }
    }
    Some(out)
}

/// Translates what follows a backslash, and returns the rest.
fn translate_escape<'a>(escaped: &'a str, out: &mut String) -> Option<&'a str> {
    let letter = escaped.chars().next()?;
    let mut rest = &escaped[letter.len_utf8()..];
    // Java's classes are ASCII only.
    let class = match letter.to_ascii_lowercase() {
        'd' => Some("0-9"),
        'w' => Some("0-9A-Za-z_"),
        's' => Some(r"\x20\t-\r"),
        'h' => Some(r"\t\x{180e}\p{Zs}"),
        'v' => Some(r"\n-\r\x{85}\x{2028}\x{2029}"),
        'p' => rest
            .split_once('}')
            .and_then(|(name, after)| posix_class(name).inspect(|_| rest = after)),
        _ => None,
    };
    match (letter, class) {
        (_, Some(class)) if letter.is_ascii_uppercase() => *out += &format!("[^{class}]"),
        (_, Some(class)) => *out += &format!("[{class}]"),
        ('Q', _) => {
            let quoted;
            (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            quoted
                .chars()
                .for_each(|literal| push_literal(literal, out));
        }
        _ if "123456789aefnrtxubBAzZkpPR".contains(letter) => out.extend(['\\', letter]),
        _ if letter.is_ascii_alphanumeric() => return None,
        _ => push_literal(letter, out),
    }
    Some(rest)
}

fn posix_class(name: &str) -> Option<&'static str> {
    Some(match name.strip_prefix('{')? {
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "Alpha" => "a-zA-Z",
        "Digit" => "0-9",
        "Alnum" => "a-zA-Z0-9",
        "XDigit" => "a-fA-F0-9",
        "Punct" => r"!-/:-@\[-`{-~",
        "Graph" => "!-~",
        "Print" => r"\x20-~",
        "Blank" => r"\x20\t",
        "Space" => r"\x20\t-\r",
        "Cntrl" => r"\x00-\x1f\x7f",
        _ => return None,
    })
}

fn push_literal(literal: char, out: &mut String) {
    // The library undoes the escape of a colon, and would then read `[:alpha:]` as a class.
    if literal == ':' && out.ends_with('[') {
        *out += ":-:";
    }
    *out += &format!(r"\x{{{:x}}}", u32::from(literal));
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn patterns_mean_what_they_do_in_java() {
        for (java, matching, other) in [
            ("id-1.*", "id-1@!@db", "xid-1"),
            ("a|b", "b", "ab"),
            (r"\Qa.b\E.", "a.bc", "axbc"),
            (r"\d+", "12", "١٢"),
            (r"[\w-]+", "a_b-c", "é"),
            (r"\p{Upper}\P{Digit}", "Ax", "Éx"),
            (r"\<a\>", "<a>", "a"),
            ("a.b", "a b", "a\rb"),
            ("(?s)a.b", "a\rb", "ab"),
            ("(?i)jam", "JAM", "jar"),
            ("(?!keep).*", "drop", "keep-1"),
            (r"(.)\1", "aa", "ab"),
            ("a*+a|b", "b", "aa"),
            ("[[:alpha:]]", ":", "b"),
            ("[:-<]", ";", "-"),
            (r"[a\-c]", "-", "b"),
            ("[a~~b]", "~", "c"),
        ] {
            let pattern = Pattern::new(java).unwrap();
            assert!(pattern.matches(matching.as_bytes()).unwrap(), "{java}");
            assert!(!pattern.matches(other.as_bytes()).unwrap(), "{java}");
        }
    }

    #[test]
    fn recursion_is_refused_before_it_can_expand() {
        for java in [
            r"(x\g<1>?\g<1>?\g<1>?)",
            "(?<a>x(?P>a)?)",
            "(x(?1)?)",
            "(?x)(?<a>x( ?P>a))",
            "[]](?<a>x(?P>a)?)",
            "[[a](?<a>x(?P>a)?)",
        ] {
            assert!(Pattern::new(java).is_err(), "{java}");
        }
    }

    #[test]
    fn an_invalid_pattern_is_refused_even_if_it_would_fit_between_brackets() {
        for java in ["a)|(.*", "(", "[a", "a\\", "*"] {
            assert!(Pattern::new(java).is_err(), "{java}");
        }
    }
}
