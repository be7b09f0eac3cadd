//! The `larder` command. It is public only so that the binary can call it.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::settings::{self, Settings};
use crate::{client, cp, membership, offline, recover, serve, status};

/// A persistent map that speaks the protocols of Apache NiFi's cache, Hazelcast and Redis.
#[derive(Parser)]
#[command(name = "larder", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a member
    ///
    /// A flag beats its LARDER_* variable, which beats the settings file.
    Serve(Box<settings::Flags>),
    /// Show a member's state, and what it knows of its cluster
    ///
    /// Exits with 0 if the member is ready and every copy is in sync, and with 1 if not.
    Status(status::Command),
    /// Remove, drain or undrain a member, and wait until its copies have moved
    #[command(subcommand)]
    Member(membership::Command),
    /// List the counters, references, locks, semaphores and latches, and who holds and awaits them
    ///
    /// Exits with 1 if a name is given, and no object has it.
    Objects(cp::List),
    /// End a session, which frees its locks and permits; its client may still believe that it has them
    EndSession(cp::EndSession),
    #[command(flatten)]
    Client(client::Command),
    /// Verify a data directory that no member is using
    Check {
        /// The data directory
        dir: PathBuf,
    },
    /// Copy what is readable in a damaged data directory to a new one, and list what is not
    Salvage {
        /// The damaged directory, which is not changed
        dir: PathBuf,
        /// An empty or new directory
        new_dir: PathBuf,
    },
    /// Make a new cluster of the survivors, after a majority is lost for good; this can lose data
    ///
    /// Says what would be lost, and exits with 1, unless --accept-data-loss is given.
    Recover(recover::Command),
}

/// Exits with 1 if the answer is no, and with 2 if there is no answer.
pub fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        // Whoever was reading, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run() -> anyhow::Result<bool> {
    let parser = Cli::command().mut_subcommand("serve", settings::with_variables);
    match Cli::from_arg_matches(&parser.clone().get_matches())?.command {
        Command::Serve(flags) => serve::serve(Settings::gather(parser, &flags)?).map(|()| true),
        Command::Status(command) => command.run(),
        Command::Member(command) => command.run().map(|()| true),
        Command::Objects(command) => command.run(),
        Command::EndSession(command) => command.run().map(|()| true),
        Command::Recover(command) => command.run(),
        Command::Client(command) => command.run(),
        Command::Check { dir } => offline::check(&dir),
        Command::Salvage { dir, new_dir } => offline::salvage(&dir, &new_dir),
    }
}

fn is_broken_pipe(error: &std::io::Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}
