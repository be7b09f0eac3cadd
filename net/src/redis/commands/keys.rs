//! Commands on keys, whatever they hold, and on whole databases.

use larder_engine::{Cursor, Key};

use super::{Call, Keyword, Planned, check_pattern, database, integer};
use crate::op::{Action, Op};
use crate::redis::frame::Error;
use crate::redis::reply::Plan;

/// COUNT is only a hint, and a longer page would hold up other clients.
const SCAN_KEYS_MAX: i64 = 4096;
const SAME_KEY: Error = Error::fixed("ERR source and destination objects are the same");

/// DEL and UNLINK.
pub fn del<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act_on_all(Action::delete(), Plan::CountApplied)
}

/// EXISTS and TOUCH.
pub fn exists<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act_on_all(Action::Touch, Plan::CountFound)
}

pub fn type_of<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::Peek, Plan::Type)
}

/// RENAME and RENAMENX.
pub fn rename<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let replace = call.name == "rename";
    let action = Action::Copy {
        to: call.key(1),
        replace,
        keep_source: false,
    };
    call.act(
        action,
        Plan::Renamed {
            reports_success: !replace,
        },
    )
}

pub fn copy<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let (mut number, mut replace) = (call.session.database, false);
    let mut words = call.arguments[2..].iter();
    while let Some(word) = words.next() {
        match Keyword::new(word).get() {
            b"replace" => replace = true,
            b"db" => number = database(words.next().ok_or(Error::SYNTAX)?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let to = another_key(call, number, call.arguments[1])?;
    call.act(
        Action::Copy {
            to,
            replace,
            keep_source: true,
        },
        Plan::CountApplied,
    )
}

pub fn move_to<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let to = another_key(call, database(call.arguments[1])?, call.arguments[0])?;
    call.act(
        Action::Copy {
            to,
            replace: false,
            keep_source: false,
        },
        Plan::CountApplied,
    )
}

fn another_key<'a>(
    call: &Call<'a, '_, '_>,
    database: usize,
    name: &'a [u8],
) -> Result<Key<'a>, Error> {
    let key = call.session.redis.databases[database].key(name);
    if key == call.key(0) {
        Err(SAME_KEY)
    } else {
        Ok(key)
    }
}

/// KEYS inside a transaction, where it cannot go a page at a time.
pub fn keys_at_once<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    check_pattern(call.arguments[0])?;
    call.ops.push(Op::Scan {
        map: call.session.map(),
        cursor: Cursor::default(),
        limit: usize::MAX,
        values: false,
    });
    Ok(Plan::Keys {
        pattern: call.arguments[0],
    })
}

pub fn scan<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let cursor = str::from_utf8(call.arguments[0])
        .ok()
        .and_then(|text| text.trim_ascii_start().parse().ok());
    let cursor = Cursor(cursor.ok_or(Error::fixed("ERR invalid cursor"))?);
    let (mut pattern, mut limit, mut wants_strings) = (&b"*"[..], 10, true);
    for option in call.arguments[1..].chunks(2) {
        if option[0].eq_ignore_ascii_case(b"novalues") {
            return Err(Error::fixed(
                "ERR NOVALUES option can only be used in HSCAN",
            ));
        }
        let &[name, argument] = option else {
            return Err(Error::SYNTAX);
        };
        match Keyword::new(name).get() {
            b"match" => pattern = argument,
            b"count" => {
                limit = Some(integer(argument)?)
                    .filter(|&count| count > 0)
                    .ok_or(Error::SYNTAX)?
            }
            b"type" => wants_strings = argument.eq_ignore_ascii_case(b"string"),
            _ => return Err(Error::SYNTAX),
        }
    }
    check_pattern(pattern)?;
    call.ops.push(Op::Scan {
        map: call.session.map(),
        cursor,
        limit: limit.min(SCAN_KEYS_MAX) as usize,
        values: false,
    });
    Ok(Plan::Scan {
        pattern: wants_strings.then_some(pattern),
    })
}

pub fn dbsize<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.ops.push(Op::Count(call.session.map()));
    Ok(Plan::Number)
}

/// FLUSHDB and FLUSHALL. Either takes one record a map, so there is nothing to do later.
pub fn flush<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    match call.arguments {
        [] => {}
        [mode] if matches!(Keyword::new(mode).get(), b"sync" | b"async") => {}
        _ => return Err(Error::SYNTAX),
    }
    let (redis, current) = (call.session.redis, [call.session.map()]);
    let maps = if call.name == "flushall" {
        &redis.databases[..]
    } else {
        &current
    };
    call.group(maps.iter().copied().map(Op::Clear));
    Ok(Plan::Ok)
}
