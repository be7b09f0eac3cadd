//! Redis's patterns for keys and topics: `*`, `?`, `[a-c]`, `[^a]`, and `\` to escape.

/// Matching takes at worst the product of the two lengths, so patterns are kept short.
pub const PATTERN_BYTES_MAX: usize = 1024;

/// In KEYS and SCAN, a lone star stands for every key, the empty one too.
pub fn selects_key(pattern: &[u8], key: &[u8]) -> bool {
    pattern == b"*" || matches(pattern, key)
}

pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // As in Redis, not even a star matches the empty name.
    if text.is_empty() {
        return pattern.is_empty();
    }
    // Only the latest star ever needs to take more, so there is no recursion.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    while let [byte, rest_of_text @ ..] = text {
        if let [b'*', rest @ ..] = pattern {
            after_star = Some((rest, rest_of_text));
            pattern = rest;
        } else if let Some(rest) = match_one(pattern, *byte) {
            (pattern, text) = (rest, rest_of_text);
        } else if let Some(retry) = after_star {
            (pattern, text) = retry;
            after_star = text.split_first().map(|(_, shorter)| (pattern, shorter));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Returns the rest of the pattern, if its first item matches.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = find_in_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => find_in_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

fn find_in_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [one, b'-', other, rest @ ..] => (one.min(other), one.max(other), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (*low..=*high).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_item_matches_what_it_should() {
        for (pattern, matching, other) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllllo", "hlloo"),
            ("*a*b", "aab", "aba"),
            ("a**", "a", ""),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[c-a]", "b", "d"),
            (r"[\]]\*", "]*", "]a"),
            ("[ab", "b", "[ab"),
        ] {
            assert!(
                super::matches(pattern.as_bytes(), matching.as_bytes()),
                "{pattern}"
            );
            assert!(
                !super::matches(pattern.as_bytes(), other.as_bytes()),
                "{pattern}"
            );
        }
    }

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        assert!(!super::matches(
            &[&b"a*".repeat(500)[..], b"b"].concat(),
            &[b'a'; 10_000]
        ));
    }
}
