//! Strings that hold numbers.

use super::{Call, Planned, integer};
use crate::op::{Action, Edit, Float, Refusal};
use crate::redis::frame::Error;
use crate::redis::reply::Plan;

pub fn incr<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    add(call, 1)
}

pub fn decr<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    add(call, -1)
}

pub fn incrby<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    add(call, integer(call.arguments[1])?)
}

pub fn decrby<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let addend = integer(call.arguments[1])?.checked_neg();
    add(
        call,
        addend.ok_or(Error::fixed("ERR decrement would overflow"))?,
    )
}

pub fn incrbyfloat<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let addend = Float::parse(call.arguments[1]).ok_or(Refusal::NotAFloat)?;
    call.act(Action::Edit(Edit::AddFloat(addend)), Plan::Value)
}

fn add<'a>(call: &mut Call<'a, '_, '_>, addend: i64) -> Planned<'a> {
    call.act(Action::Edit(Edit::Add(addend)), Plan::Number)
}
