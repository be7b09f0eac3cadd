//! INCREX: a counter with bounds and an expiry. Faults are found in the order that Redis finds them.

use super::expiry::Moment;
use super::{Call, Keyword, Planned};
use crate::op::{Action, Addition, Bounded, Float, NewExpiry, Step, parse_integer};
use crate::redis::frame::Error;
use crate::redis::reply::Plan;

const NOT_AN_INTEGER: &str = "is not an integer or out of range";
const NOT_A_FLOAT: &str = "is not a valid float";

#[derive(Default)]
struct Options<'a> {
    integer: Option<i64>,
    float: Option<Float>,
    /// Unread until it is known which kind of number they are.
    min: Option<&'a [u8]>,
    max: Option<&'a [u8]>,
    saturate: bool,
    expiry: Option<(Moment, &'a [u8])>,
    persist: bool,
    only_first_expiry: bool,
}

pub fn increx<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let options = Options::parse(&call.arguments[1..])?;
    let addition = match options.float {
        Some(addend) => {
            let limits = [Float::greatest().negated(), Float::greatest()];
            Addition::Float(options.bound(addend, limits, Float::parse, NOT_A_FLOAT)?)
        }
        None => {
            let (addend, limits) = (options.integer.unwrap_or(1), [i64::MIN, i64::MAX]);
            Addition::Integer(options.bound(addend, limits, parse_integer, NOT_AN_INTEGER)?)
        }
    };
    let expiry = match (options.expiry, options.only_first_expiry) {
        (Some((moment, amount)), true) => NewExpiry::FirstAt(moment.positive(call, amount)?),
        (Some((moment, amount)), false) => NewExpiry::At(moment.positive(call, amount)?),
        (None, true) => return Err(Error::fixed("ERR ENX flag requires an expiration")),
        (None, false) if options.persist => NewExpiry::Never,
        (None, false) => NewExpiry::Unchanged,
    };
    let step = Step {
        addition,
        saturate: options.saturate,
        expiry,
    };
    call.act(Action::Step(Box::new(step)), Plan::Stepped)
}

impl<'a> Options<'a> {
    fn parse(words: &[&'a [u8]]) -> Result<Self, Error> {
        let (mut options, mut words) = (Self::default(), words.iter().copied());
        while let Some(word) = words.next() {
            let mut argument = || words.next().ok_or(Error::SYNTAX);
            let lacks_addend = options.integer.is_none() && options.float.is_none();
            let lacks_expiry = options.expiry.is_none() && !options.persist;
            match Keyword::new(word).get() {
                b"byint" if lacks_addend => {
                    let addend = parse_integer(argument()?);
                    options.integer = Some(required(addend, "Increment", NOT_AN_INTEGER)?);
                }
                b"byfloat" if lacks_addend => {
                    let addend = required(Float::parse(argument()?), "Increment", NOT_A_FLOAT)?;
                    if !addend.is_finite() {
                        return Err(Error::fixed("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    options.float = Some(addend);
                }
                b"lbound" if options.min.is_none() => options.min = Some(argument()?),
                b"ubound" if options.max.is_none() => options.max = Some(argument()?),
                b"saturate" if !options.saturate => options.saturate = true,
                name @ (b"ex" | b"px" | b"exat" | b"pxat") if lacks_expiry => {
                    options.expiry = Some((Moment::named(name), argument()?));
                }
                b"persist" if lacks_expiry && !options.only_first_expiry => options.persist = true,
                b"enx" if !options.persist && !options.only_first_expiry => {
                    options.only_first_expiry = true;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn bound<N: PartialOrd>(
        &self,
        addend: N,
        [least, greatest]: [N; 2],
        parse: fn(&[u8]) -> Option<N>,
        problem: &str,
    ) -> Result<Bounded<N>, Error> {
        let min = required(self.min.map_or(Some(least), parse), "LBOUND", problem)?;
        let max = required(self.max.map_or(Some(greatest), parse), "UBOUND", problem)?;
        if min > max {
            return Err(Error::fixed("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok(Bounded { addend, min, max })
    }
}

fn required<N>(number: Option<N>, what: &str, problem: &str) -> Result<N, Error> {
    number.ok_or_else(|| format!("ERR {what} {problem}").into())
}
