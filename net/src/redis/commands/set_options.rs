//! The options that SET shares with GETEX and MSETEX.

use larder_engine::Lifetime;

use super::expiry::Moment;
use super::{Call, Keyword};
use crate::op::Condition;
use crate::redis::frame::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Of {
    Set,
    GetEx,
    MsetEx,
}

pub struct SetOptions<'a> {
    pub when: Condition<'a>,
    pub lifetime: Lifetime,
    pub get: bool,
    pub persist: bool,
}

/// An option, with its argument if it takes one.
type Choice<'a> = Option<(Keyword, &'a [u8])>;

impl<'a> SetOptions<'a> {
    #[inline]
    pub fn parse(call: &mut Call<'a, '_, '_>, first: usize, of: Of) -> Result<Self, Error> {
        let mut options = Self {
            when: Condition::Always,
            lifetime: Lifetime::OfMap,
            get: false,
            persist: false,
        };
        if first < call.arguments.len() {
            options.read(call, first, of)?;
        }
        Ok(options)
    }

    /// Like Redis, finds any fault of syntax before it looks at a number.
    fn read(&mut self, call: &mut Call<'a, '_, '_>, first: usize, of: Of) -> Result<(), Error> {
        let (mut condition, mut expiry): (Choice, Choice) = (None, None);
        let mut words = call.arguments[first..].iter();
        while let Some(word) = words.next() {
            let keyword = Keyword::new(word);
            let (choice, takes_argument) = match keyword.get() {
                b"get" if of == Of::Set => {
                    self.get = true;
                    continue;
                }
                b"nx" | b"xx" if of != Of::GetEx => (&mut condition, false),
                b"ifeq" | b"ifne" | b"ifdeq" | b"ifdne" if of == Of::Set => (&mut condition, true),
                b"keepttl" if of != Of::GetEx => (&mut expiry, false),
                b"persist" if of == Of::GetEx => (&mut expiry, false),
                b"ex" | b"px" | b"exat" | b"pxat" => (&mut expiry, true),
                _ => return Err(Error::SYNTAX),
            };
            if choice
                .as_ref()
                .is_some_and(|(earlier, _)| earlier.get() != keyword.get())
            {
                return Err(Error::SYNTAX);
            }
            let argument = if takes_argument {
                words.next().ok_or(Error::SYNTAX)?
            } else {
                word
            };
            *choice = Some((keyword, argument));
        }

        if let Some((keyword, argument)) = expiry {
            match keyword.get() {
                b"keepttl" => self.lifetime = Lifetime::Keep,
                b"persist" => self.persist = true,
                name => {
                    self.lifetime = Lifetime::Until(Moment::named(name).positive(call, argument)?);
                }
            }
        }
        if let Some((keyword, argument)) = condition {
            self.when = match keyword.get() {
                b"nx" => Condition::Absent,
                b"xx" => Condition::Present,
                name => comparison(name, argument)?.expect("the keyword was matched above"),
            };
        }
        Ok(())
    }
}

/// The condition that IFEQ, IFNE, IFDEQ or IFDNE stands for.
pub fn comparison<'a>(keyword: &[u8], argument: &'a [u8]) -> Result<Option<Condition<'a>>, Error> {
    let equal = keyword.ends_with(b"eq");
    Ok(match keyword {
        b"ifeq" | b"ifne" => Some(Condition::Value {
            bytes: argument,
            equal,
        }),
        b"ifdeq" | b"ifdne" => {
            let is_hex = argument.len() == 16 && argument.iter().all(u8::is_ascii_hexdigit);
            let digits = str::from_utf8(argument).ok().filter(|_| is_hex);
            let hash = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            let hash = hash.ok_or(Error::fixed(
                "ERR must be exactly 16 hexadecimal characters",
            ))?;
            Some(Condition::Digest { hash, equal })
        }
        _ => None,
    })
}
