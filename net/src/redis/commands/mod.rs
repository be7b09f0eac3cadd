//! The commands, and what their handlers have in common.

mod connection;
mod counters;
mod expiry;
mod increx;
mod keys;
mod pubsub;
mod sentinel;
mod server;
mod set_options;
mod strings;
mod subcommands;
mod table;
mod unsupported;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use larder_engine::{Key, Timestamp};

pub use self::expiry::Unit;
pub use self::keys::keys_at_once;
pub use self::server::Info;
use self::subcommands::Subcommand;
use self::table::COMMANDS;
use super::DATABASES;
use super::frame::Error;
use super::reply::Plan;
use super::session::Session;
use crate::glob::PATTERN_BYTES_MAX;
use crate::op::{Action, Op, Refusal, parse_integer};
use crate::topic::By;

pub struct Command {
    pub name: &'static str,
    /// The number of words, the name included. If negative, at least that many.
    arity: i8,
    access: Access,
    /// The first word that is a key, the last (from the end if negative), and the step.
    keys: [i8; 3],
    subcommands: &'static [Subcommand],
    pub handler: Handler,
}

#[derive(Clone, Copy)]
enum Access {
    Reads,
    Writes,
    Neither,
}

#[derive(Clone, Copy)]
pub enum Handler {
    Batched(for<'a> fn(&mut Call<'a, '_, '_>) -> Planned<'a>),
    Alone(Alone),
}

/// The commands that cannot share a batch with those after them.
#[derive(Debug, Clone, Copy)]
pub enum Alone {
    Exec,
    Watch,
    Keys,
    Subscribe(By),
    Unsubscribe(By),
    Reset,
    Quit,
}

type Planned<'a> = Result<Plan<'a>, Error>;

/// A pipeline mostly repeats one command.
#[derive(Default)]
pub struct LastCommand(Option<&'static Command>);

#[inline]
pub fn find(
    name: &[u8],
    arguments: &[&[u8]],
    last: &mut LastCommand,
) -> Result<&'static Command, Error> {
    let command = match last.0 {
        Some(command) if name.eq_ignore_ascii_case(command.name.as_bytes()) => command,
        _ => *last
            .0
            .insert(named(name).ok_or_else(|| unsupported::explain(name, arguments))?),
    };
    if !fits(command.arity, arguments) {
        return Err(Error::arity(command.name));
    }
    if !command.subcommands.is_empty() {
        command.check_subcommand(arguments)?;
    }
    Ok(command)
}

#[inline]
fn fits(arity: i8, arguments: &[&[u8]]) -> bool {
    let (words, needed) = (1 + arguments.len(), usize::from(arity.unsigned_abs()));
    words == needed || arity < 0 && words > needed
}

fn named(name: &[u8]) -> Option<&'static Command> {
    /// A name as a number, whatever its case.
    fn code(name: &[u8]) -> Option<u128> {
        let shift_in = |code: u128, byte: &u8| code << 8 | u128::from(byte.to_ascii_lowercase());
        (name.len() < 16).then(|| name.iter().fold(1, shift_in))
    }
    static BY_CODE: LazyLock<BTreeMap<Option<u128>, &Command>> = LazyLock::new(|| {
        COMMANDS
            .iter()
            .map(|command| (code(command.name.as_bytes()), command))
            .collect()
    });
    BY_CODE.get(&code(name)).copied()
}

impl Command {
    /// Whether it waits for EXEC when sent after MULTI.
    pub fn is_queued(&self) -> bool {
        !["exec", "discard", "multi", "watch", "quit", "reset"].contains(&self.name)
    }

    pub fn describes_server(&self) -> bool {
        ["client", "command", "config", "hello", "info", "pubsub"].contains(&self.name)
    }

    pub fn suits_listeners(&self) -> bool {
        self.name.ends_with("subscribe") || ["ping", "quit", "reset"].contains(&self.name)
    }

    pub fn unsuited_to_listeners(&self, arguments: &[&[u8]]) -> Error {
        let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
        format!(
            "ERR Can't execute '{}': only {allowed} are allowed in this context",
            self.full_name(arguments)
        )
        .into()
    }
}

/// One command on its way to becoming ops.
pub struct Call<'a, 'c, 'r> {
    pub name: &'static str,
    /// The words after the name. There are as many as the arity asks.
    pub arguments: &'c [&'a [u8]],
    pub session: &'c mut Session<'r>,
    pub ops: &'c mut Vec<Op<'a>>,
    pub now: &'c mut Option<Timestamp>,
}

impl<'a> Call<'a, '_, '_> {
    #[inline]
    fn key(&self, argument: usize) -> Key<'a> {
        self.session.map().key(self.arguments[argument])
    }

    /// One action, on the key that is the first argument.
    #[inline]
    fn act(&mut self, action: Action<'a>, plan: Plan<'a>) -> Planned<'a> {
        self.ops.push(Op::Key(self.key(0), action));
        Ok(plan)
    }

    /// The same action on every argument, at one moment.
    fn act_on_all(&mut self, action: Action<'a>, plan: Plan<'a>) -> Planned<'a> {
        let (map, keys) = (self.session.map(), self.arguments);
        self.group(keys.iter().map(|key| Op::Key(map.key(key), action.clone())));
        Ok(plan)
    }

    fn group(&mut self, ops: impl IntoIterator<Item = Op<'a>>) {
        let group = self.ops.len();
        self.ops.push(Op::Group { len: 0 });
        self.ops.extend(ops);
        self.ops[group] = Op::Group {
            len: self.ops.len() - group - 1,
        };
    }

    fn now(&mut self) -> Timestamp {
        let member = &self.session.redis.member;
        *self.now.get_or_insert_with(|| member.now())
    }
}

/// An option or a subcommand in lower case, to match on. Anything too long to be one is empty.
struct Keyword {
    bytes: [u8; 16],
    len: usize,
}

impl Keyword {
    #[inline]
    fn new(word: &[u8]) -> Self {
        let mut keyword = Self {
            bytes: [0; 16],
            len: 0,
        };
        if let Some(bytes) = keyword.bytes.get_mut(..word.len()) {
            bytes.copy_from_slice(word);
            keyword.len = word.len();
        }
        keyword.bytes.make_ascii_lowercase();
        keyword
    }

    #[inline]
    fn get(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

fn integer(argument: &[u8]) -> Result<i64, Error> {
    parse_integer(argument).ok_or(Error::NOT_AN_INTEGER)
}

fn database(argument: &[u8]) -> Result<usize, Error> {
    let number = i32::try_from(integer(argument)?).map_err(|_| {
        Error::fixed("ERR value is out of range, value must between -2147483648 and 2147483647")
    })?;
    let number = usize::try_from(number)
        .ok()
        .filter(|&number| number < DATABASES);
    number.ok_or(Error::fixed("ERR DB index is out of range"))
}

pub fn check_pattern(pattern: &[u8]) -> Result<(), Error> {
    Ok(Refusal::check_size(
        "a pattern",
        pattern.len(),
        PATTERN_BYTES_MAX,
    )?)
}
