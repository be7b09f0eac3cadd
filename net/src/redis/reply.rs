//! From the outcomes of a command's ops to its reply.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::commands::{Info, Unit};
use super::frame::{END, Error, Frame, Version, put_bulk, put_header};
use super::lcs::Lcs;
use crate::connection::{Connection, Hangup, Stream};
use crate::glob;
use crate::member::Member;
use crate::op::{Fetched, Number, Outcome, Report};

/// How to reply. Where a command's ops open with a group, the plan concerns those inside it.
pub enum Plan<'a> {
    /// Known beforehand.
    Fixed(Box<Frame>),
    Ok,
    /// OK, or null if the condition failed.
    OkIfApplied,
    /// 1 if the group ran, 0 if a requirement failed.
    Ran,
    Number,
    Stepped,
    /// Redis finds some faults only once it has found the key.
    ErrorIfFound(Box<(Error, Frame)>),
    CountApplied,
    CountFound,
    Value,
    Values,
    Length,
    Substring {
        start: i64,
        end: i64,
    },
    Digest,
    Lcs(Lcs),
    Type,
    /// The time left, or with `since_epoch` the moment itself.
    Expiry {
        unit: Unit,
        since_epoch: bool,
    },
    Renamed {
        reports_success: bool,
    },
    Keys {
        pattern: &'a [u8],
    },
    /// No key passes without a pattern.
    Scan {
        pattern: Option<&'a [u8]>,
    },
    Info(Box<Info>),
}

impl From<Frame> for Plan<'_> {
    fn from(frame: Frame) -> Self {
        Self::Fixed(Box::new(frame))
    }
}

/// Writes the replies that most of the traffic gets, and says whether this was one.
#[inline]
pub fn put_common<S>(connection: &mut Connection<S>, plan: &Plan, op: usize) -> bool {
    let Connection {
        outcomes, output, ..
    } = connection;
    match (plan, outcomes.list.get(op)) {
        (
            Plan::Value,
            Some(Outcome::Key(Report {
                value: Some(Fetched::Copied(range)),
                ..
            })),
        ) => {
            put_bulk(output, outcomes.copied(range));
        }
        (Plan::OkIfApplied, Some(Outcome::Key(Report { applied: true, .. }))) => {
            output.extend_from_slice(b"+OK\r\n");
        }
        _ => return false,
    }
    true
}

pub async fn put<S: Stream>(
    connection: &mut Connection<S>,
    plan: Plan<'_>,
    ops: Range<usize>,
    version: Version,
) -> Result<(), Hangup> {
    let frame = match plan {
        Plan::Value => return put_value(connection, ops.start, version).await,
        Plan::Values if connection.outcomes.list[ops.start].is_done().is_ok() => {
            put_header(&mut connection.output, b'*', ops.len() - 1);
            for op in ops.skip(1) {
                put_value(connection, op, version).await?;
                if connection.is_output_full() {
                    connection.send_output().await?;
                }
            }
            return Ok(());
        }
        Plan::Substring { .. } | Plan::Digest | Plan::Lcs(_) => {
            of_values(connection, plan, ops).await
        }
        _ => of_outcomes(plan, &connection.outcomes.list[ops], &connection.member),
    };
    frame
        .unwrap_or_else(Frame::Error)
        .encode(&mut connection.output, version);
    Ok(())
}

async fn put_value<S: Stream>(
    connection: &mut Connection<S>,
    op: usize,
    version: Version,
) -> Result<(), Hangup> {
    match connection
        .put_value(op, |output, len| put_header(output, b'$', len))
        .await?
    {
        Ok(true) => connection.output.extend_from_slice(END),
        Ok(false) => Frame::Null.encode(&mut connection.output, version),
        Err(_) if planted!(DropErrorReply) => {}
        Err(refusal) => Frame::Error(refusal.into()).encode(&mut connection.output, version),
    }
    Ok(())
}

/// Replies that are computed from whole values.
async fn of_values<S: Stream>(
    connection: &mut Connection<S>,
    plan: Plan<'_>,
    ops: Range<usize>,
) -> Result<Frame, Error> {
    let value = connection.value(ops.end - 1).await?;
    Ok(match plan {
        Plan::Digest => value.map_or(Frame::Null, |value| {
            Frame::bulk(format!("{:016x}", xxh3_64(&value)))
        }),
        Plan::Substring { start, end } => {
            Frame::bulk(substring(&value.unwrap_or_default(), start, end))
        }
        Plan::Lcs(lcs) => {
            let first = connection.value(ops.end - 2).await?;
            let value_bytes_max = connection.member.options().value_bytes_max;
            lcs.reply(
                first.unwrap_or_default(),
                value.unwrap_or_default(),
                value_bytes_max,
            )
            .await?
        }
        _ => unreachable!("the plan needs no value"),
    })
}

fn of_outcomes(plan: Plan, outcomes: &[Outcome], member: &Member) -> Result<Frame, Error> {
    if let Some(Outcome::Refused(refusal)) = outcomes
        .iter()
        .find(|outcome| matches!(outcome, Outcome::Refused(_)))
    {
        return Err((**refusal).clone().into());
    }
    let count = |counts: fn(&Report) -> bool| {
        let reports = outcomes
            .iter()
            .filter(|outcome| matches!(outcome, Outcome::Key(report) if counts(report)));
        Frame::count(reports.count())
    };
    let report = || outcomes[0].report();
    Ok(match plan {
        Plan::Fixed(frame) => *frame,
        Plan::Ok => Frame::OK,
        Plan::OkIfApplied if report()?.applied => Frame::OK,
        Plan::OkIfApplied => Frame::Null,
        Plan::Ran => Frame::Integer(outcomes[0].is_done()?.into()),
        Plan::Number => Frame::Integer(outcomes[0].number()?),
        Plan::Stepped => {
            let stepped = outcomes[0].stepped()?;
            let frames = [&stepped.value, &stepped.change].map(|number| match number {
                Number::Integer(number) => Frame::Integer(*number),
                Number::Float(text) => Frame::Double(text.clone()),
            });
            Frame::Array(frames.into())
        }
        Plan::ErrorIfFound(replies) => match (report()?.found, *replies) {
            (Some(_), (error, _)) => return Err(error),
            (None, (_, otherwise)) => otherwise,
        },
        Plan::CountApplied => count(|report| report.applied),
        Plan::CountFound => count(|report| report.found.is_some()),
        Plan::Length => Frame::count(report()?.found.map_or(0, |found| found.value_bytes)),
        Plan::Type => Frame::Simple(report()?.found.map_or("none", |_| "string")),
        Plan::Expiry { unit, since_epoch } => {
            Frame::Integer(match report()?.found.map(|found| found.expires_at) {
                None => -2,
                Some(None) => -1,
                Some(Some(at)) if since_epoch => unit.round(at.0),
                Some(Some(at)) => unit.round(at.0.saturating_sub(member.now().0)),
            })
        }
        Plan::Renamed { .. } if report()?.found.is_none() => {
            return Err(Error::fixed("ERR no such key"));
        }
        Plan::Renamed {
            reports_success: true,
        } => Frame::Integer(report()?.applied.into()),
        Plan::Renamed {
            reports_success: false,
        } => Frame::OK,
        Plan::Keys { pattern } => matching(&outcomes[0].keys()?.keys, Some(pattern)),
        Plan::Scan { pattern } => {
            let page = outcomes[0].keys()?;
            let cursor = page.next.unwrap_or_default().0.to_string();
            Frame::Array(vec![Frame::bulk(cursor), matching(&page.keys, pattern)])
        }
        Plan::Info(info) => info.with_keyspace(outcomes)?,
        Plan::Value | Plan::Values | Plan::Substring { .. } | Plan::Digest | Plan::Lcs(_) => {
            unreachable!("the plan needs a value")
        }
    })
}

fn matching(keys: &[Vec<u8>], pattern: Option<&[u8]>) -> Frame {
    let passes = |key: &&Vec<u8>| pattern.is_some_and(|pattern| glob::selects_key(pattern, key));
    Frame::Array(keys.iter().filter(passes).map(Frame::bulk).collect())
}

/// Both ends are included, and a negative one counts from the end.
fn substring(value: &[u8], start: i64, end: i64) -> &[u8] {
    let offset = |index: i64| if index < 0 { (value.len() as i64 + index).max(0) } else { index } as usize;
    if end < 0 && start < 0 && start > end {
        return &[];
    }
    value
        .get(offset(start)..value.len().min(offset(end) + 1))
        .unwrap_or_default()
}
