//! `larder objects` and `larder end-session`, for the locks, counters and their like.

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use larder_net::cp::{Kind, ObjectReport, Party, Survey};

use crate::remote::Remote;
use crate::text::{escape, escape_json};

#[derive(Args)]
pub struct List {
    /// Only the objects of this name, and the sessions that hold or await them
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct EndSession {
    /// As `larder objects` shows it
    id: i64,
    #[command(flatten)]
    remote: Remote,
}

impl List {
    /// Says whether the name was found, if one was given.
    pub fn run(self) -> Result<bool> {
        let mut survey: Survey = self.remote.fetch("/objects")?;
        if let Some(name) = &self.name {
            let Survey {
                objects, sessions, ..
            } = &mut survey;
            objects.retain(|it| it.name == *name);
            let parties = || {
                objects
                    .iter()
                    .flat_map(|it| it.holders.iter().chain(&it.waiters))
            };
            sessions.retain(|session| parties().any(|it| it.session == Some(session.id)));
        }
        let mut out = io::stdout().lock();
        match self.json {
            true => writeln!(
                out,
                "{}",
                escape_json(&serde_json::to_string_pretty(&survey)?)
            )?,
            false => print(&mut out, &survey)?,
        }
        Ok(self.name.is_none() || !survey.objects.is_empty())
    }
}

impl EndSession {
    pub fn run(self) -> Result<()> {
        let id = self.id;
        self.remote.command(&format!("/sessions/{id}/end"))?;
        Ok(writeln!(
            io::stdout(),
            "session {id} has ended, and what it held is free"
        )?)
    }
}

fn print(out: &mut impl Write, survey: &Survey) -> io::Result<()> {
    if survey.objects.is_empty() {
        writeln!(out, "no objects; a lock is listed only while it is held")?;
    }
    for object in &survey.objects {
        let name = escape(object.name.as_bytes());
        writeln!(out, "{:<10} {name}: {}", object.kind, state(object))?;
        for (verb, parties) in [("held", &object.holders), ("awaited", &object.waiters)] {
            for party in parties {
                writeln!(
                    out,
                    "{:<10}   {verb} by {}",
                    "",
                    describe(party, object.kind)
                )?;
            }
        }
    }
    for session in &survey.sessions {
        let (id, owner) = (session.id, escape(session.owner.as_bytes()));
        writeln!(
            out,
            "{:<10} {id}: {owner}, {} s left",
            "session", session.seconds_left
        )?;
    }
    Ok(())
}

fn state(object: &ObjectReport) -> String {
    let state = object.state;
    match object.kind {
        Kind::Counter => state.to_string(),
        Kind::Reference => format!("{state} bytes"),
        Kind::Lock => format!("fence {state}"),
        Kind::Semaphore => format!("{state} available"),
        Kind::Latch => format!("{state} to go"),
    }
}

fn describe(party: &Party, kind: Kind) -> String {
    let who = (party.session).map_or("a client without a session".into(), |id| {
        format!("session {id}")
    });
    let thread = (party.thread).map_or(String::new(), |thread| format!(", thread {thread}"));
    let count = match (kind, party.count) {
        (Kind::Semaphore, permits) => format!(", permits: {permits}"),
        (Kind::Lock, times @ 2..) => format!(", {times} times"),
        _ => String::new(),
    };
    who + &thread + &count
}
