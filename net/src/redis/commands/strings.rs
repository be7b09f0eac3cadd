//! Reading and writing values.

use larder_engine::Lifetime;

use super::expiry::{self, Moment};
use super::set_options::{Of, SetOptions, comparison};
use super::{Call, Keyword, Planned, integer};
use crate::op::{Action, Condition, Edit, Op, parse_integer};
use crate::redis::frame::{Error, Frame};
use crate::redis::lcs::Lcs;
use crate::redis::reply::Plan;

pub fn get<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::Get, Plan::Value)
}

pub fn mget<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act_on_all(Action::Get, Plan::Values)
}

pub fn getdel<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::delete().fetching(), Plan::Value)
}

pub fn getex<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let options = match SetOptions::parse(call, 1, Of::GetEx) {
        Err(error) if error != Error::SYNTAX => return refuse_if_found(call, error, Frame::Null),
        options => options?,
    };
    let action = match options {
        SetOptions { persist: true, .. } => expiry::persisting().fetching(),
        SetOptions {
            lifetime: Lifetime::Until(at),
            ..
        } => Action::Expire {
            at: Some(at),
            when: Condition::Present,
            fetch: true,
        },
        _ => Action::Get,
    };
    call.act(action, Plan::Value)
}

pub fn getrange<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let (start, end) = (integer(call.arguments[1])?, integer(call.arguments[2])?);
    call.act(Action::Get, Plan::Substring { start, end })
}

pub fn strlen<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::Touch, Plan::Length)
}

pub fn digest<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::Get, Plan::Digest)
}

pub fn set<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let SetOptions {
        when,
        lifetime,
        get,
        ..
    } = SetOptions::parse(call, 2, Of::Set)?;
    let put = Action::Put {
        value: call.arguments[1].into(),
        when,
        lifetime,
        fetch: get,
    };
    call.act(put, if get { Plan::Value } else { Plan::OkIfApplied })
}

pub fn setnx<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(
        Action::put(call.arguments[1], Condition::Absent),
        Plan::CountApplied,
    )
}

pub fn getset<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(
        Action::put(call.arguments[1], Condition::Always).fetching(),
        Plan::Value,
    )
}

/// SETEX and PSETEX.
pub fn setex<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let moment = Moment::named(call.name.as_bytes());
    let lifetime = Lifetime::Until(moment.positive(call, call.arguments[1])?);
    call.act(put(call.arguments[2], lifetime), Plan::OkIfApplied)
}

pub fn mset<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    set_pairs(call, call.arguments, Condition::Always, Lifetime::OfMap)?;
    Ok(Plan::Ok)
}

pub fn msetnx<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    set_pairs(call, call.arguments, Condition::Absent, Lifetime::OfMap)
}

pub fn msetex<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let count =
        parse_integer(call.arguments[0]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let end = 1 + 2 * count.ok_or(Error::fixed("ERR invalid numkeys value"))? as usize;
    let pairs = call
        .arguments
        .get(1..end)
        .ok_or(Error::fixed("ERR wrong number of key-value pairs"))?;
    let SetOptions { when, lifetime, .. } = SetOptions::parse(call, end, Of::MsetEx)?;
    set_pairs(call, pairs, when, lifetime)
}

/// Writes all the pairs if `when` holds for every key, and otherwise none.
fn set_pairs<'a>(
    call: &mut Call<'a, '_, '_>,
    words: &[&'a [u8]],
    when: Condition<'a>,
    lifetime: Lifetime,
) -> Planned<'a> {
    let (pairs, []) = words.as_chunks::<2>() else {
        return Err(Error::arity(call.name));
    };
    let map = call.session.map();
    let guarded = if matches!(when, Condition::Always) {
        &[]
    } else {
        pairs
    };
    let guards = guarded
        .iter()
        .map(|[key, _]| Op::Key(map.key(key), Action::Require(when)));
    let puts = pairs
        .iter()
        .map(|[key, value]| Op::Key(map.key(key), put(value, lifetime)));
    call.group(guards.chain(puts));
    Ok(Plan::Ran)
}

fn put(value: &[u8], lifetime: Lifetime) -> Action<'_> {
    Action::Put {
        value: value.into(),
        when: Condition::Always,
        lifetime,
        fetch: false,
    }
}

pub fn append<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(Action::Edit(Edit::Append(call.arguments[1])), Plan::Number)
}

pub fn setrange<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let offset = usize::try_from(integer(call.arguments[1])?);
    let offset = offset.map_err(|_| Error::fixed("ERR offset is out of range"))?;
    match call.arguments[2] {
        [] => call.act(Action::Touch, Plan::Length),
        bytes => call.act(
            Action::Edit(Edit::Overwrite { offset, bytes }),
            Plan::Number,
        ),
    }
}

pub fn delex<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let when = match call.arguments {
        [_] => Condition::Always,
        [_, keyword, argument] => match comparison(Keyword::new(keyword).get(), argument)? {
            Some(condition) => condition,
            None => {
                let error = Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
                return refuse_if_found(call, error, Frame::Integer(0));
            }
        },
        _ => return Err(Error::arity(call.name)),
    };
    call.act(Action::Delete { when, fetch: false }, Plan::CountApplied)
}

fn refuse_if_found<'a>(call: &mut Call<'a, '_, '_>, error: Error, otherwise: Frame) -> Planned<'a> {
    call.act(
        Action::Peek,
        Plan::ErrorIfFound(Box::new((error, otherwise))),
    )
}

pub fn lcs<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let (mut lcs, mut words) = (Lcs::default(), call.arguments[2..].iter());
    while let Some(word) = words.next() {
        match Keyword::new(word).get() {
            b"len" => lcs.only_length = true,
            b"idx" => lcs.positions = true,
            b"withmatchlen" => lcs.with_run_lengths = true,
            b"minmatchlen" => {
                lcs.run_length_min = integer(words.next().ok_or(Error::SYNTAX)?)?.max(0) as usize;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    if lcs.only_length && lcs.positions {
        return Err(Error::fixed(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    call.group([0, 1].map(|argument| Op::Key(call.key(argument), Action::Get)));
    Ok(Plan::Lcs(lcs))
}
