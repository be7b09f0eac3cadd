//! Subcommands. They are checked before a command is queued, so a wrong one spoils a transaction.

use super::{Call, Command, Planned, fits};
use crate::redis::frame::{Error, Frame};

/// A name, and an arity that counts the command's own word too.
pub type Subcommand = (&'static str, i8);

pub const CLIENT: &[Subcommand] = &[
    ("getname", 2),
    ("help", 2),
    ("id", 2),
    ("info", 2),
    ("list", -2),
    ("setinfo", 4),
    ("setname", 3),
];
pub const COMMAND: &[Subcommand] = &[
    ("count", 2),
    ("docs", -2),
    ("help", 2),
    ("info", -2),
    ("list", -2),
];
pub const CONFIG: &[Subcommand] = &[("get", -3), ("help", 2)];
pub const PUBSUB: &[Subcommand] = &[("channels", -2), ("help", 2), ("numpat", 2), ("numsub", -2)];
pub const SENTINEL: &[Subcommand] = &[
    ("get-master-addr-by-name", 3),
    ("help", 2),
    ("master", 3),
    ("masters", 2),
    ("replicas", 3),
    ("sentinels", 3),
    ("slaves", 3),
];

impl Command {
    pub(super) fn check_subcommand(&self, arguments: &[&[u8]]) -> Result<(), Error> {
        match (arguments.first(), self.subcommand(arguments)) {
            (Some(name), None) => Err(misused("unknown subcommand", self.name, name)),
            (_, Some((_, arity))) if !fits(arity, arguments) => {
                Err(Error::arity(&self.full_name(arguments)))
            }
            _ => Ok(()),
        }
    }

    /// Such as `client|id`.
    pub(super) fn full_name(&self, arguments: &[&[u8]]) -> String {
        match self.subcommand(arguments) {
            Some((subcommand, _)) => format!("{}|{subcommand}", self.name),
            None => self.name.into(),
        }
    }

    fn subcommand(&self, arguments: &[&[u8]]) -> Option<Subcommand> {
        let asked = arguments.first()?;
        let mut known = self.subcommands.iter().copied();
        known.find(|(name, _)| asked.eq_ignore_ascii_case(name.as_bytes()))
    }
}

/// Answers HELP. Any other subcommand that gets here has arguments that its handler does not take.
pub fn help<'a>(call: &Call, subcommands: &[Subcommand]) -> Planned<'a> {
    let asked = call.arguments[0];
    if !asked.eq_ignore_ascii_case(b"help") {
        let problem = "unknown subcommand or wrong number of arguments for";
        return Err(misused(problem, call.name, asked));
    }
    let names = subcommands.iter().map(|(name, _)| Frame::Simple(name));
    Ok(Frame::Array(names.collect()).into())
}

fn misused(problem: &str, command: &str, subcommand: &[u8]) -> Error {
    let remedy = format!("'. Try {} HELP.", command.to_ascii_uppercase());
    Error::quoting_start(&format!("ERR {problem} '"), subcommand, &remedy)
}
