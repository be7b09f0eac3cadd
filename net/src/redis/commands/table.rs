//! Every command that is served.

use super::Access::{Neither, Reads, Writes};
use super::Handler::{Alone, Batched};
use super::{
    Access, Command, Handler, Subcommand, connection, counters, expiry, increx, keys, pubsub,
    sentinel, server, strings, subcommands,
};
use crate::topic::By;

const NO_KEY: [i8; 3] = [0, 0, 0];
const ONE_KEY: [i8; 3] = [1, 1, 1];
const TWO_KEYS: [i8; 3] = [1, 2, 1];
const ALL_KEYS: [i8; 3] = [1, -1, 1];
const PAIRS: [i8; 3] = [1, -1, 2];

const fn row(
    name: &'static str,
    arity: i8,
    access: Access,
    keys: [i8; 3],
    handler: Handler,
) -> Command {
    Command {
        name,
        arity,
        access,
        keys,
        subcommands: &[],
        handler,
    }
}

const fn parent(
    name: &'static str,
    arity: i8,
    subcommands: &'static [Subcommand],
    handler: Handler,
) -> Command {
    Command {
        subcommands,
        ..row(name, arity, Neither, NO_KEY, handler)
    }
}

#[rustfmt::skip]
pub static COMMANDS: &[Command] = &[
    // Strings
    row("get",           2, Reads,   ONE_KEY,  Batched(strings::get)),
    row("getdel",        2, Writes,  ONE_KEY,  Batched(strings::getdel)),
    row("getex",        -2, Writes,  ONE_KEY,  Batched(strings::getex)),
    row("getrange",      4, Reads,   ONE_KEY,  Batched(strings::getrange)),
    row("substr",        4, Reads,   ONE_KEY,  Batched(strings::getrange)),
    row("getset",        3, Writes,  ONE_KEY,  Batched(strings::getset)),
    row("mget",         -2, Reads,   ALL_KEYS, Batched(strings::mget)),
    row("set",          -3, Writes,  ONE_KEY,  Batched(strings::set)),
    row("setnx",         3, Writes,  ONE_KEY,  Batched(strings::setnx)),
    row("setex",         4, Writes,  ONE_KEY,  Batched(strings::setex)),
    row("psetex",        4, Writes,  ONE_KEY,  Batched(strings::setex)),
    row("mset",         -3, Writes,  PAIRS,    Batched(strings::mset)),
    row("msetnx",       -3, Writes,  PAIRS,    Batched(strings::msetnx)),
    row("msetex",       -4, Writes,  NO_KEY,   Batched(strings::msetex)),
    row("append",        3, Writes,  ONE_KEY,  Batched(strings::append)),
    row("setrange",      4, Writes,  ONE_KEY,  Batched(strings::setrange)),
    row("strlen",        2, Reads,   ONE_KEY,  Batched(strings::strlen)),
    row("digest",        2, Reads,   ONE_KEY,  Batched(strings::digest)),
    row("delex",        -2, Writes,  ONE_KEY,  Batched(strings::delex)),
    row("lcs",          -3, Reads,   TWO_KEYS, Batched(strings::lcs)),
    // Counters
    row("incr",          2, Writes,  ONE_KEY,  Batched(counters::incr)),
    row("decr",          2, Writes,  ONE_KEY,  Batched(counters::decr)),
    row("incrby",        3, Writes,  ONE_KEY,  Batched(counters::incrby)),
    row("decrby",        3, Writes,  ONE_KEY,  Batched(counters::decrby)),
    row("incrbyfloat",   3, Writes,  ONE_KEY,  Batched(counters::incrbyfloat)),
    row("increx",       -2, Writes,  ONE_KEY,  Batched(increx::increx)),
    // Expiry
    row("expire",       -3, Writes,  ONE_KEY,  Batched(expiry::expire)),
    row("pexpire",      -3, Writes,  ONE_KEY,  Batched(expiry::expire)),
    row("expireat",     -3, Writes,  ONE_KEY,  Batched(expiry::expire)),
    row("pexpireat",    -3, Writes,  ONE_KEY,  Batched(expiry::expire)),
    row("persist",       2, Writes,  ONE_KEY,  Batched(expiry::persist)),
    row("ttl",           2, Reads,   ONE_KEY,  Batched(expiry::ttl)),
    row("pttl",          2, Reads,   ONE_KEY,  Batched(expiry::ttl)),
    row("expiretime",    2, Reads,   ONE_KEY,  Batched(expiry::ttl)),
    row("pexpiretime",   2, Reads,   ONE_KEY,  Batched(expiry::ttl)),
    // Keys
    row("del",          -2, Writes,  ALL_KEYS, Batched(keys::del)),
    row("unlink",       -2, Writes,  ALL_KEYS, Batched(keys::del)),
    row("exists",       -2, Reads,   ALL_KEYS, Batched(keys::exists)),
    row("touch",        -2, Reads,   ALL_KEYS, Batched(keys::exists)),
    row("type",          2, Reads,   ONE_KEY,  Batched(keys::type_of)),
    row("rename",        3, Writes,  TWO_KEYS, Batched(keys::rename)),
    row("renamenx",      3, Writes,  TWO_KEYS, Batched(keys::rename)),
    row("copy",         -3, Writes,  TWO_KEYS, Batched(keys::copy)),
    row("move",          3, Writes,  ONE_KEY,  Batched(keys::move_to)),
    row("keys",          2, Reads,   NO_KEY,   Alone(super::Alone::Keys)),
    row("scan",         -2, Reads,   NO_KEY,   Batched(keys::scan)),
    row("dbsize",        1, Reads,   NO_KEY,   Batched(keys::dbsize)),
    row("flushdb",      -1, Writes,  NO_KEY,   Batched(keys::flush)),
    row("flushall",     -1, Writes,  NO_KEY,   Batched(keys::flush)),
    // Transactions
    row("multi",         1, Neither, NO_KEY,   Batched(connection::multi)),
    row("discard",       1, Neither, NO_KEY,   Batched(connection::discard)),
    row("exec",          1, Neither, NO_KEY,   Alone(super::Alone::Exec)),
    row("watch",        -2, Neither, ALL_KEYS, Alone(super::Alone::Watch)),
    row("unwatch",       1, Neither, NO_KEY,   Batched(connection::unwatch)),
    // Publish and subscribe
    row("publish",       3, Neither, NO_KEY,   Batched(pubsub::publish)),
    parent("pubsub",    -2, subcommands::PUBSUB,   Batched(pubsub::pubsub)),
    row("subscribe",    -2, Neither, NO_KEY,   Alone(super::Alone::Subscribe(By::Name))),
    row("psubscribe",   -2, Neither, NO_KEY,   Alone(super::Alone::Subscribe(By::Pattern))),
    row("unsubscribe",  -1, Neither, NO_KEY,   Alone(super::Alone::Unsubscribe(By::Name))),
    row("punsubscribe", -1, Neither, NO_KEY,   Alone(super::Alone::Unsubscribe(By::Pattern))),
    // The connection
    row("hello",        -1, Neither, NO_KEY,   Batched(connection::hello)),
    row("auth",         -2, Neither, NO_KEY,   Batched(connection::auth)),
    row("select",        2, Neither, NO_KEY,   Batched(connection::select)),
    parent("client",    -2, subcommands::CLIENT,   Batched(connection::client)),
    row("ping",         -1, Neither, NO_KEY,   Batched(connection::ping)),
    row("echo",          2, Neither, NO_KEY,   Batched(connection::echo)),
    row("reset",         1, Neither, NO_KEY,   Alone(super::Alone::Reset)),
    row("quit",         -1, Neither, NO_KEY,   Alone(super::Alone::Quit)),
    // The server
    parent("command",   -1, subcommands::COMMAND,   Batched(server::command)),
    parent("config",    -2, subcommands::CONFIG,   Batched(server::config)),
    parent("sentinel",  -2, subcommands::SENTINEL, Batched(sentinel::sentinel)),
    row("info",         -1, Neither, NO_KEY,   Batched(server::info)),
    row("time",          1, Neither, NO_KEY,   Batched(server::time)),
];
