//! Publishing, and asking who listens.

use super::{Call, Keyword, Planned, check_pattern, subcommands};
use crate::glob;
use crate::op::Op;
use crate::redis::frame::Frame;
use crate::redis::reply::Plan;
use crate::topic::By;

pub fn publish<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.ops.push(Op::Publish {
        topic: call.arguments[0],
        payload: call.arguments[1],
    });
    Ok(Plan::Number)
}

pub fn pubsub<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let member = &call.session.redis.member;
    let names = |by| member.with_topics(|topics| topics.names(by));
    let frame = match (Keyword::new(call.arguments[0]).get(), &call.arguments[1..]) {
        (b"channels", patterns @ ([] | [_])) => {
            let pattern = patterns.first().copied();
            pattern.map_or(Ok(()), check_pattern)?;
            let matching = names(By::Name)
                .into_iter()
                .filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name)));
            Frame::Array(matching.map(Frame::bulk).collect())
        }
        (b"numsub", asked) => {
            let count =
                |topic| Frame::count(member.with_topics(|topics| topics.subscribers(topic)));
            Frame::Array(
                asked
                    .iter()
                    .flat_map(|topic| [Frame::bulk(topic), count(topic)])
                    .collect(),
            )
        }
        (b"numpat", []) => Frame::count(names(By::Pattern).len()),
        _ => return subcommands::help(call, subcommands::PUBSUB),
    };
    Ok(frame.into())
}
