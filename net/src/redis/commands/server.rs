//! Commands that describe the server.

use std::time::SystemTime;

use larder_engine::Durability;

use super::table::COMMANDS;
use super::{Access, Call, Command, Keyword, Planned, check_pattern, named, subcommands};
use crate::glob;
use crate::op::{Op, Outcome};
use crate::redis::frame::{Error, Frame};
use crate::redis::reply::Plan;
use crate::redis::{DATABASES, Redis};

/// Clients choose their commands by this. It is the release whose string commands are served.
pub const REDIS_VERSION: &str = "8.8.0";

pub fn command<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let subcommand = Keyword::new(call.arguments.first().copied().unwrap_or(b"info"));
    let frame = match (
        subcommand.get(),
        call.arguments.get(1..).unwrap_or_default(),
    ) {
        (b"info", []) => Frame::Array(COMMANDS.iter().map(describe).collect()),
        (b"info", names) => Frame::Array(
            names
                .iter()
                .map(|name| named(name).map_or(Frame::Null, describe))
                .collect(),
        ),
        (b"count", []) => Frame::count(COMMANDS.len()),
        (b"list", []) => Frame::Array(
            COMMANDS
                .iter()
                .map(|command| Frame::bulk(command.name))
                .collect(),
        ),
        (b"docs", _) => Frame::Map(Vec::new()),
        _ => return subcommands::help(call, subcommands::COMMAND),
    };
    Ok(frame.into())
}

fn describe(command: &Command) -> Frame {
    let flags = match command.access {
        Access::Reads => vec![Frame::Simple("readonly")],
        Access::Writes => vec![Frame::Simple("write")],
        Access::Neither => Vec::new(),
    };
    let mut fields = vec![
        Frame::bulk(command.name),
        Frame::Integer(command.arity.into()),
        Frame::Set(flags),
    ];
    fields.extend(command.keys.map(|position| Frame::Integer(position.into())));
    // No categories, tips, key specifications or subcommands.
    fields.resize(10, Frame::Array(Vec::new()));
    Frame::Array(fields)
}

pub fn config<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let (b"get", patterns @ [_, ..]) =
        (Keyword::new(call.arguments[0]).get(), &call.arguments[1..])
    else {
        return subcommands::help(call, subcommands::CONFIG);
    };
    patterns
        .iter()
        .try_for_each(|pattern| check_pattern(pattern))?;
    // A name that was asked for in full comes back as it was spelled.
    let spelling = |name: &'static str| {
        let name = name.as_bytes();
        let pattern = patterns
            .iter()
            .find(|pattern| glob::matches(&pattern.to_ascii_lowercase(), name))?;
        Some(Frame::bulk(if pattern.eq_ignore_ascii_case(name) {
            pattern
        } else {
            name
        }))
    };
    let settings = settings(call.session.redis)
        .into_iter()
        .filter_map(|(name, value)| Some((spelling(name)?, Frame::bulk(value))));
    Ok(Frame::Map(settings.collect()).into())
}

/// Larder's settings, under the names of Redis's nearest.
fn settings(redis: &Redis) -> [(&'static str, String); 8] {
    let options = redis.member.options();
    let appendfsync = match redis.member.durability() {
        Durability::Sync => "always",
        Durability::Relaxed => "everysec",
    };
    [
        (
            "appendonly",
            if redis.in_memory { "no" } else { "yes" }.into(),
        ),
        ("appendfsync", appendfsync.into()),
        ("save", String::new()),
        ("databases", DATABASES.to_string()),
        ("maxmemory", "0".into()),
        ("timeout", "0".into()),
        ("notify-keyspace-events", String::new()),
        ("proto-max-bulk-len", options.value_bytes_max.to_string()),
    ]
}

/// The sections of INFO that need no op.
pub struct Info {
    sections: Vec<String>,
}

pub fn info<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let redis = call.session.redis;
    let is_asked = |section: &str| {
        let means_it = |word: &&[u8]| {
            [section, "all", "default", "everything"]
                .iter()
                .any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        call.arguments.is_empty() || call.arguments.iter().any(means_it)
    };
    let sections = sections(redis)
        .into_iter()
        .filter(|(title, _)| is_asked(title));
    let sections = sections
        .map(|(title, lines)| section(title, lines))
        .collect();
    if is_asked("keyspace") {
        call.ops
            .extend(redis.databases.iter().copied().map(Op::Count));
    }
    Ok(Plan::Info(Box::new(Info { sections })))
}

fn sections(redis: &Redis) -> [(&'static str, Vec<String>); 6] {
    let usage = redis.member.usage();
    let server = vec![
        format!("redis_version:{REDIS_VERSION}"),
        "redis_mode:standalone".into(),
        "server_name:larder".into(),
        format!("larder_version:{}", env!("CARGO_PKG_VERSION")),
        format!("uptime_in_seconds:{}", redis.started.elapsed().as_secs()),
    ];
    let persistence = vec![
        "loading:0".into(),
        format!("aof_enabled:{}", u8::from(!redis.in_memory)),
        format!("larder_live_bytes:{}", usage.live_bytes),
        format!("larder_log_bytes:{}", usage.log_bytes),
    ];
    [
        ("Server", server),
        (
            "Clients",
            vec![format!("connected_clients:{}", redis.clients.lock().len())],
        ),
        ("Persistence", persistence),
        (
            "Stats",
            vec![
                format!("expired_keys:{}", usage.expired),
                format!("evicted_keys:{}", usage.evicted),
            ],
        ),
        (
            "Replication",
            vec!["role:master".into(), "connected_slaves:0".into()],
        ),
        ("Cluster", vec!["cluster_enabled:0".into()]),
    ]
}

fn section(title: &str, lines: Vec<String>) -> String {
    lines
        .iter()
        .fold(format!("# {title}\r\n"), |text, line| text + line + "\r\n")
}

impl Info {
    /// `counts` has an outcome for each database, if the keyspace was asked for.
    pub fn with_keyspace(mut self, counts: &[Outcome]) -> Result<Frame, Error> {
        let mut lines = Vec::new();
        for (database, count) in counts.iter().enumerate() {
            let keys = count.number()?;
            lines.extend((keys > 0).then(|| format!("db{database}:keys={keys}")));
        }
        self.sections
            .extend((!counts.is_empty()).then(|| section("Keyspace", lines)));
        Ok(Frame::Text(self.sections.join("\r\n")))
    }
}

pub fn time<'a>(_: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let parts = [now.as_secs(), now.subsec_micros().into()];
    Ok(Frame::Array(parts.map(|part| Frame::bulk(part.to_string())).into()).into())
}
