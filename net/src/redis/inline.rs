//! Commands typed as a line: words, with quotes for those that hold spaces or other bytes.

/// Files of commands for `redis-cli --pipe` may open with one.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Returns `None` if a quote is not closed, or runs into the next word.
pub fn split(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut rest = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let mut words = Vec::new();
    loop {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return Some(words);
        }
        let bare = rest
            .iter()
            .take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte));
        let mut word: Vec<u8> = bare.copied().collect();
        rest = &rest[word.len()..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = rest {
            rest = unquote(*quote, quoted, &mut word)?;
        }
        words.push(word);
    }
}

/// Returns what follows the closing quote.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let byte;
        (byte, text) = match (quote, text) {
            (_, []) => return None,
            (_, [first, rest @ ..]) if *first == quote => {
                return rest
                    .first()
                    .is_none_or(u8::is_ascii_whitespace)
                    .then_some(rest);
            }
            (b'"', [b'\\', b'x', high, low, rest @ ..]) if hex(high).and(hex(low)).is_some() => {
                (hex(high)? << 4 | hex(low)?, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [plain, rest @ ..]) => (*plain, rest),
        };
        word.push(byte);
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'a' => 7,
        b'b' => 8,
        other => other,
    }
}
