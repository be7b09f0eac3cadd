//! What each of a map's methods on one key asks for.

use std::time::Duration;

use super::fault::Fault;
use super::session::{Opened, Session, span};
use super::wire::{Data, Method, Reader};
use crate::op::{Action, Author, Barrier, Condition, Hold, Locking, Manner};

const PUT: Method = 0x0101;
const GET: Method = 0x0102;
const REMOVE: Method = 0x0103;
const REPLACE: Method = 0x0104;
const REPLACE_IF_SAME: Method = 0x0105;
const CONTAINS_KEY: Method = 0x0106;
const REMOVE_IF_SAME: Method = 0x0108;
const DELETE: Method = 0x0109;
const TRY_REMOVE: Method = 0x010B;
const TRY_PUT: Method = 0x010C;
const PUT_TRANSIENT: Method = 0x010D;
const PUT_IF_ABSENT: Method = 0x010E;
const SET: Method = 0x010F;
const LOCK: Method = 0x0110;
const TRY_LOCK: Method = 0x0111;
const IS_LOCKED: Method = 0x0112;
const UNLOCK: Method = 0x0113;
const GET_ENTRY_VIEW: Method = 0x011D;
const EVICT: Method = 0x011E;
const FORCE_UNLOCK: Method = 0x0133;
const SET_TTL: Method = 0x0143;
const PUT_WITH_MAX_IDLE: Method = 0x0144;
const PUT_TRANSIENT_WITH_MAX_IDLE: Method = 0x0145;
const PUT_IF_ABSENT_WITH_MAX_IDLE: Method = 0x0146;
const SET_WITH_MAX_IDLE: Method = 0x0147;

/// A time that leaves the choice to the map's settings.
pub const OF_MAP: i64 = -1;

pub struct Keyed<'a> {
    pub action: Action<'a>,
    /// Present if another's lock makes it wait.
    pub author: Option<Author>,
    pub answer: Answer,
    /// How long it may wait for a lock, if not for ever.
    pub patience: Option<Duration>,
}

/// What a reply makes of the action's report.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Nothing,
    /// The value that was fetched, or null.
    Value,
    Applied,
    Found,
    EntryView,
    /// True, once the lock is taken. Until then the request waits.
    Locked,
    /// Nothing, or an error if the lock was not the caller's.
    Unlocked,
}

pub fn is_keyed(method: Method) -> bool {
    matches!(
        method,
        PUT..=CONTAINS_KEY
            | REMOVE_IF_SAME..=DELETE
            | TRY_REMOVE..=UNLOCK
            | GET_ENTRY_VIEW..=EVICT
            | FORCE_UNLOCK
            | SET_TTL..=SET_WITH_MAX_IDLE
    )
}

/// Whether its action is on the key's lock, and not on its entry.
#[inline]
pub fn is_on_lock(method: Method) -> bool {
    matches!(method, LOCK..=UNLOCK | FORCE_UNLOCK)
}

#[inline]
pub fn takes_lock(method: Method) -> bool {
    matches!(method, LOCK | TRY_LOCK)
}

#[inline]
pub fn frees_lock(method: Method) -> bool {
    matches!(method, UNLOCK | FORCE_UNLOCK)
}

impl<'a> Keyed<'a> {
    /// `fields` are those after the map's name and the key.
    #[inline]
    pub fn read(
        method: Method,
        fields: &mut Reader<'a>,
        opened: &Opened,
        session: &Session,
    ) -> Result<Self, Fault> {
        let lifetime = |ttl, max_idle| opened.lifetime(ttl, max_idle, &session.member);
        let put = |Data(value): Data<'a>, when, lifetime| Action::Put {
            value: value.into(),
            when,
            lifetime,
            fetch: false,
        };
        let write = |thread, manner, action: Action<'a>, answer| Self {
            author: Some(Author {
                barred_by: Barrier::OthersThan(session.owner(thread)),
                manner,
            }),
            ..Self::new(action, answer)
        };
        let plain = |thread, action, answer| write(thread, Manner::Plain, action, answer);
        let usual = || lifetime(OF_MAP, OF_MAP);

        Ok(match method {
            GET => Self::new(Action::Get, Answer::Value),
            CONTAINS_KEY => Self::new(Action::Touch, Answer::Found),
            GET_ENTRY_VIEW => Self::new(Action::Look, Answer::EntryView),
            SET | PUT | PUT_TRANSIENT | PUT_IF_ABSENT | PUT_WITH_MAX_IDLE..=SET_WITH_MAX_IDLE => {
                let (value, thread, ttl) = fields.read()?;
                let max_idle = match method >= PUT_WITH_MAX_IDLE {
                    true => fields.read()?,
                    false => OF_MAP,
                };
                let put = |when| put(value, when, lifetime(ttl, max_idle));
                let (action, answer) = match method {
                    SET | PUT_TRANSIENT => (put(Condition::Always), Answer::Nothing),
                    PUT | PUT_WITH_MAX_IDLE => (put(Condition::Always).fetching(), Answer::Value),
                    PUT_IF_ABSENT | PUT_IF_ABSENT_WITH_MAX_IDLE => {
                        (put(Condition::Absent).fetching(), Answer::Value)
                    }
                    PUT_TRANSIENT_WITH_MAX_IDLE | SET_WITH_MAX_IDLE => {
                        (put(Condition::Always), Answer::Value)
                    }
                    _ => unreachable!("those are all the puts"),
                };
                plain(thread, action, answer)
            }
            TRY_PUT => {
                let (value, thread, timeout) = fields.read()?;
                let action = put(value, Condition::Always, usual());
                write(thread, Manner::Blind, action, Answer::Applied).within(timeout)
            }
            REPLACE => {
                let (value, thread) = fields.read()?;
                let action = put(value, Condition::Present, usual());
                plain(thread, action.fetching(), Answer::Value)
            }
            REPLACE_IF_SAME => {
                let (expected, value, thread) = fields.read()?;
                plain(thread, put(value, is(expected), usual()), Answer::Applied)
            }
            REMOVE => plain(fields.read()?, Action::delete().fetching(), Answer::Value),
            REMOVE_IF_SAME => {
                let (expected, thread) = fields.read()?;
                let (when, fetch) = (is(expected), false);
                plain(thread, Action::Delete { when, fetch }, Answer::Applied)
            }
            TRY_REMOVE => {
                let (thread, timeout) = fields.read()?;
                plain(thread, Action::delete(), Answer::Applied).within(timeout)
            }
            DELETE => write(
                fields.read()?,
                Manner::Blind,
                Action::delete(),
                Answer::Applied,
            ),
            EVICT => write(
                fields.read()?,
                Manner::Eviction,
                Action::delete(),
                Answer::Applied,
            ),
            SET_TTL => {
                // The message names no thread.
                let (thread, renewal) = (0, Action::Renew(lifetime(fields.read()?, OF_MAP)));
                write(thread, Manner::Quiet, renewal, Answer::Applied)
            }
            _ => Self::read_locking(method, fields, session)?,
        })
    }

    fn read_locking(method: Method, fields: &mut Reader, session: &Session) -> Result<Self, Fault> {
        let change = |thread, reference, change| {
            let owner = session.owner(thread);
            Action::Lock(Locking {
                owner,
                reference,
                change,
            })
        };
        let take = |lease| Hold::Take(span(lease).map(|it| session.member.now().after(it)));
        Ok(match method {
            LOCK => {
                let (thread, lease, reference) = fields.read()?;
                Self::new(change(thread, reference, take(lease)), Answer::Locked)
            }
            TRY_LOCK => {
                let (thread, lease, timeout, reference) = fields.read()?;
                Self::new(change(thread, reference, take(lease)), Answer::Locked).within(timeout)
            }
            UNLOCK => {
                let (thread, reference) = fields.read()?;
                Self::new(change(thread, reference, Hold::Release), Answer::Unlocked)
            }
            FORCE_UNLOCK => Self::new(Action::delete(), Answer::Nothing),
            IS_LOCKED => Self::new(Action::Peek, Answer::Found),
            _ => unreachable!("the method is keyed"),
        })
    }

    #[inline]
    fn new(action: Action<'a>, answer: Answer) -> Self {
        Self {
            action,
            author: None,
            answer,
            patience: None,
        }
    }

    fn within(self, millis: i64) -> Self {
        let patience = match millis {
            0 => Some(Duration::ZERO),
            _ => span(millis),
        };
        Self { patience, ..self }
    }
}

fn is(Data(bytes): Data) -> Condition {
    Condition::Value { bytes, equal: true }
}
