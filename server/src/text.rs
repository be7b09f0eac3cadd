//! Users' bytes as text that cannot steer a terminal or pass for another line.

use std::fmt::Write;

use anyhow::{Result, bail};

/// Leaves printable text alone, doubles a backslash, and writes any other byte as `\xNN`.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    let put_hex = |text: &mut String, bytes: &[u8]| {
        bytes
            .iter()
            .for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    };
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\\' => text += "\\\\",
                _ if letter.is_control() => put_hex(&mut text, letter.to_string().as_bytes()),
                _ => text.push(letter),
            }
        }
        put_hex(&mut text, chunk.invalid());
    }
    text
}

/// JSON escapes the control characters below a space, and leaves those above `~` alone.
pub fn escape_json(json: &str) -> String {
    let spelled = json.chars().map(|letter| match letter {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.into(),
    });
    spelled.collect()
}

pub fn unescape(mut text: &[u8]) -> Result<Vec<u8>> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    let mut bytes = Vec::new();
    loop {
        let byte;
        (byte, text) = match text {
            [] => return Ok(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', b'x', high, low, rest @ ..] => match (hex(high), hex(low)) {
                (Some(high), Some(low)) => ((high << 4 | low) as u8, rest),
                _ => bail!("\\x in the key lacks its two hexadecimal digits; add them"),
            },
            [b'\\', ..] => bail!("the key has a lone backslash; double it, or drop --escaped"),
            [plain, rest @ ..] => (*plain, rest),
        };
        bytes.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_become_one_safe_line_and_come_back() {
        let bytes: Vec<u8> = (0..=255).chain("é\u{9b}\\x41".bytes()).collect();
        let text = escape(&bytes);
        assert!(
            !text.contains(char::is_control) && text.contains('é'),
            "{text}"
        );
        assert_eq!(unescape(text.as_bytes()).unwrap(), bytes);
    }
}
