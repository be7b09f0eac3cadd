//! The CP subsystem's messages, as calls on the member's [shared objects](crate::cp).
//!
//! All groups are one. An object of any but the default group has `@group` after its name.

use std::borrow::Cow;
use std::time::Duration;

use super::conversation::Conversation;
use super::errands::Reply;
use super::fault::{Code, Fault};
use super::unsupported::{self, without_jvm};
use super::wire::{self, Data, Method, Null, Reader, Request, Struct, Uuid};
use crate::connection::Stream;
use crate::cp::{
    Call, Caller, CounterCall, Failure, Kind, LatchCall, LockCall, ObjectOptions, Outcome,
    ReferenceCall, SemaphoreCall, SessionId, Value,
};
use crate::glob;

const LOCK: u8 = 0x07;
const COUNTER: u8 = 0x09;
const REFERENCE: u8 = 0x0A;
const LATCH: u8 = 0x0B;
const SEMAPHORE: u8 = 0x0C;
const GROUP: u8 = 0x1E;
const SESSION: u8 = 0x1F;

const GET_SEMAPHORE_TYPE: Method = 0x0C07;
const CREATE_GROUP: Method = 0x1E01;
const DESTROY_OBJECT: Method = 0x1E02;
const CREATE_SESSION: Method = 0x1F01;
const CLOSE_SESSION: Method = 0x1F02;
const HEARTBEAT: Method = 0x1F03;
const GENERATE_THREAD_ID: Method = 0x1F04;

const DEFAULT_GROUP: &str = "default";
/// Node.js sends null as an object of this type, after the usual hash.
const NULL_TYPE: [u8; 4] = [0; 4];
const NO_SESSION: i64 = -1;
/// Enough for any reply but a reference's value, and an error.
const REPLY_BYTES: usize = 48;
const SERVICES: [(&str, Kind); 5] = [
    ("hz:raft:atomicLongService", Kind::Counter),
    ("hz:raft:atomicRefService", Kind::Reference),
    ("hz:raft:lockService", Kind::Lock),
    ("hz:raft:semaphoreService", Kind::Semaphore),
    ("hz:raft:countDownLatchService", Kind::Latch),
];

/// A name, a seed and an id. Clients only send it back.
type GroupId<'a> = Struct<(&'a str, i64, i64)>;

/// How an outcome is written, where it does not say so itself.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// A number, in 32 bits.
    Int,
    /// No value, as true.
    True,
    /// No value, as null.
    Null,
    /// A session's id, with its lifetime and the time between heartbeats in milliseconds.
    Session(i64, i64),
}

#[inline]
pub fn serves(call: wire::Call) -> bool {
    matches!(
        call.service(),
        LOCK | COUNTER | REFERENCE | LATCH | SEMAPHORE | GROUP | SESSION
    )
}

impl<S: Stream> Conversation<'_, S> {
    /// Most replies come later, as those of errands do.
    pub(super) fn serve_cp(&mut self, request: &Request) {
        if let Err(fault) = self.begin_cp(request.call, request.fields.clone()) {
            request.call.fail(&mut self.connection.output, &fault);
        }
    }

    fn begin_cp(&mut self, asked: wire::Call, mut fields: Reader) -> Result<(), Fault> {
        let (member, out) = (&self.session.member, &mut self.connection.output);
        let (options, fields) = (&member.options().objects, &mut fields);
        if matches!(asked.method, CREATE_GROUP | GET_SEMAPHORE_TYPE) {
            let (name, group) = split_name(fields.read()?)?;
            match asked.method {
                CREATE_GROUP => asked.reply(out, Struct((group, 0_i64, 0_i64))),
                _ => asked.reply(out, is_sessionless(options, name)),
            }
            return Ok(());
        }

        let Struct((group, ..)): GroupId = fields.read()?;
        let name;
        let (call, form) = match asked.method {
            CREATE_SESSION => {
                let (owner, lifetime) = (fields.read()?, options.session_lifetime);
                let [ttl, beat] =
                    [lifetime, options.heartbeat_interval()].map(|it| it.as_millis() as i64);
                (
                    Call::OpenSession { owner, lifetime },
                    Form::Session(ttl, beat),
                )
            }
            CLOSE_SESSION => (Call::CloseSession(SessionId(fields.read()?)), Form::Plain),
            HEARTBEAT => (Call::Heartbeat(SessionId(fields.read()?)), Form::Plain),
            GENERATE_THREAD_ID => (Call::NewThread, Form::Plain),
            DESTROY_OBJECT => {
                let kind = kind_of(fields.read()?)?;
                name = qualify(fields.read()?, group);
                (Call::Destroy(kind, &name), Form::Plain)
            }
            _ => {
                name = qualify(fields.read()?, group);
                read_call(asked, &name, fields)?
            }
        };
        let (replies, is_repeatable) = (self.errands.replies(), call.is_repeatable());
        member.objects().submit(call, move |answer| {
            let mut out = Vec::with_capacity(REPLY_BYTES);
            let mut blob = None;
            match answer {
                // Not copied here, where the whole log would wait for it.
                Ok(Outcome::Value(Some(value))) => {
                    asked.reply_before_blob(&mut out, value.len());
                    blob = Some(value);
                }
                Ok(outcome) => write_outcome(asked, &mut out, outcome, form),
                Err(failure) => asked.fail(&mut out, &fault_of(failure, is_repeatable)),
            }
            replies.deliver(Reply { head: out, blob });
        });
        Ok(())
    }
}

/// The methods are those of the protocol's AtomicLong, AtomicRef, FencedLock, CountDownLatch and
/// Semaphore.
fn read_call<'a, 'r: 'a>(
    asked: wire::Call,
    name: &'a str,
    fields: &mut Reader<'r>,
) -> Result<(Call<'a>, Form), Fault> {
    let counter = |call| (Call::Counter(name, call), Form::Plain);
    let reference = |call, form| (Call::Reference(name, call), form);
    let lock = |call| (Call::Lock(name, call), Form::Plain);
    let latch = |call| (Call::Latch(name, call), Form::Int);
    let semaphore = |call, form| (Call::Semaphore(name, call), form);
    Ok(match asked.method {
        0x0901 | 0x0902 => {
            return Err(needs_jvm(
                "IAtomicLong",
                "incrementAndGet, addAndGet or compareAndSet",
            ));
        }
        0x0903 => counter(CounterCall::AddAndGet(fields.read()?)),
        0x0904 => {
            let (expected, new) = fields.read()?;
            counter(CounterCall::CompareAndSet { expected, new })
        }
        0x0905 => counter(CounterCall::Get),
        0x0906 => counter(CounterCall::GetAndAdd(fields.read()?)),
        0x0907 => counter(CounterCall::GetAndSet(fields.read()?)),

        0x0A01 => return Err(needs_jvm("IAtomicReference", "get and compareAndSet")),
        0x0A02 => {
            let (expected, new) = (read_value(fields)?, read_value(fields)?);
            reference(ReferenceCall::CompareAndSet { expected, new }, Form::Plain)
        }
        0x0A03 => reference(ReferenceCall::Contains(read_value(fields)?), Form::Plain),
        0x0A04 => reference(ReferenceCall::Get, Form::Plain),
        0x0A05 => match (read_value(fields)?, fields.read()?) {
            (new, true) => reference(ReferenceCall::GetAndSet(new), Form::Plain),
            (new, false) => reference(ReferenceCall::Set(new), Form::Null),
        },

        0x0701 => lock(LockCall::Acquire(read_caller(fields)?, None)),
        0x0702 => lock(LockCall::Acquire(
            read_caller(fields)?,
            patience(fields.read()?),
        )),
        0x0703 => lock(LockCall::Release(read_caller(fields)?)),
        0x0704 => lock(LockCall::Holder),

        0x0B01 => latch(LatchCall::TrySetCount(read_count(fields)?)),
        0x0B02 => {
            let (uid, patience) = (read_uid(fields)?, patience(fields.read::<i64>()?.max(0)));
            latch(LatchCall::Await { uid, patience })
        }
        0x0B03 => {
            let (uid, round) = (read_uid(fields)?, fields.read::<i32>()? as u32);
            latch(LatchCall::CountDown { round, uid })
        }
        0x0B04 => latch(LatchCall::Count),
        0x0B05 => latch(LatchCall::Round),

        0x0C01 => semaphore(SemaphoreCall::Init(read_count(fields)?), Form::Plain),
        0x0C02 => {
            let (caller, permits) = (read_caller(fields)?, read_count(fields)?);
            semaphore(
                SemaphoreCall::Acquire(caller, permits, patience(fields.read()?)),
                Form::Plain,
            )
        }
        0x0C03 => semaphore(
            SemaphoreCall::Release(read_caller(fields)?, read_count(fields)?),
            Form::True,
        ),
        0x0C04 => semaphore(SemaphoreCall::Drain(read_caller(fields)?), Form::Int),
        0x0C05 => semaphore(
            SemaphoreCall::Change(read_caller(fields)?, fields.read()?),
            Form::True,
        ),
        0x0C06 => semaphore(SemaphoreCall::Available, Form::Int),
        _ => return Err(unsupported::unknown(asked)),
    })
}

fn write_outcome(asked: wire::Call, out: &mut Vec<u8>, outcome: Outcome, form: Form) {
    match (outcome, form) {
        (Outcome::Done, Form::True) => asked.reply(out, true),
        (Outcome::Done, Form::Null) | (Outcome::Value(_), _) => asked.reply(out, Null),
        (Outcome::Done, _) => asked.reply(out, ()),
        (Outcome::Flag(flag), _) => asked.reply(out, flag),
        (Outcome::Number(number), Form::Int) => asked.reply(out, number as i32),
        (Outcome::Number(id), Form::Session(ttl, beat)) => asked.reply(out, (id, ttl, beat)),
        (Outcome::Number(number), _) => asked.reply(out, number),
        (Outcome::Holder(None), _) => asked.reply(out, (0_i64, 0_i32, NO_SESSION, -1_i64)),
        (Outcome::Holder(Some(hold)), _) => {
            asked.reply(
                out,
                (hold.fence, hold.count as i32, hold.session.0, hold.thread),
            );
        }
    }
}

fn fault_of(failure: Failure, is_repeatable: bool) -> Fault {
    let code = match failure {
        Failure::Unavailable | Failure::Overloaded => Code::Retryable,
        Failure::Unknown if is_repeatable => Code::TargetDisconnected,
        Failure::Unknown => Code::Indeterminate,
        Failure::Full => Code::Overload,
        Failure::NameTooLong | Failure::ValueTooLarge | Failure::BadCount => Code::IllegalArgument,
        Failure::Destroyed => Code::ObjectDestroyed,
        Failure::SessionEnded => Code::SessionExpired,
        Failure::WaitCancelled => Code::WaitCancelled,
        Failure::NotHolder => Code::IllegalMonitorState,
        Failure::PermitsNotHeld | Failure::FutureRound => Code::IllegalState,
    };
    Fault::new(code, failure)
}

/// Into an object's name and its group's.
fn split_name(proxy: &str) -> Result<(&str, &str), Fault> {
    let (name, group) = proxy.split_once('@').unwrap_or((proxy, DEFAULT_GROUP));
    let (name, group) = (name.trim(), group.trim());
    if name.is_empty()
        || group.is_empty()
        || group.contains('@')
        || group.eq_ignore_ascii_case("METADATA")
    {
        let message = "a CP object's name is NAME or NAME@GROUP, and its group is not METADATA";
        return Err(Fault::new(Code::IllegalArgument, message));
    }
    match group.eq_ignore_ascii_case(DEFAULT_GROUP) {
        true => Ok((name, DEFAULT_GROUP)),
        false => Ok((name, group)),
    }
}

fn qualify<'a>(name: &'a str, group: &str) -> Cow<'a, str> {
    match group {
        DEFAULT_GROUP => name.into(),
        _ => format!("{name}@{group}").into(),
    }
}

fn is_sessionless(options: &ObjectOptions, name: &str) -> bool {
    let mut patterns = options.sessionless_semaphores.iter();
    patterns.any(|pattern| glob::matches(pattern.trim().as_bytes(), name.as_bytes()))
}

fn kind_of(service: &str) -> Result<Kind, Fault> {
    let found = SERVICES.iter().find(|(name, _)| *name == service);
    (found.map(|&(_, kind)| kind)).ok_or_else(|| unsupported::not_built("CPMap", "use an IMap"))
}

fn needs_jvm(object: &str, instead: &str) -> Fault {
    let feature = format!("the function given to {object}'s alter or apply");
    without_jvm(Code::Unsupported, &feature, &format!("use {instead}"))
}

fn read_caller(fields: &mut Reader) -> Result<Caller, Fault> {
    let (session, thread): (i64, _) = fields.read()?;
    Ok(Caller {
        session: (session != NO_SESSION).then_some(SessionId(session)),
        thread,
        uid: read_uid(fields)?,
    })
}

fn read_uid(fields: &mut Reader) -> Result<u128, Fault> {
    fields.read().map(|Uuid(bytes)| u128::from_le_bytes(bytes))
}

fn read_count(fields: &mut Reader) -> Result<u32, Fault> {
    u32::try_from(fields.read::<i32>()?).map_err(|_| fault_of(Failure::BadCount, false))
}

fn read_value<'a>(fields: &mut Reader<'a>) -> Result<Option<&'a Value>, Fault> {
    let blob = fields.read::<Option<Data>>()?.map(|Data(blob)| blob);
    Ok(blob.filter(|it| it[4..] != NULL_TYPE).map(Value::new))
}

/// A negative time has no end.
fn patience(millis: i64) -> Option<Duration> {
    u64::try_from(millis).ok().map(Duration::from_millis)
}
