//! `larder member`, which changes a member's role and follows the copies as they move.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use larder_net::cluster::{MemberId, MemberStatus, Role, Status};

use crate::remote::Remote;
use crate::settings::members::MemberAddress;
use crate::status::Phase;
use crate::text::escape;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub enum Command {
    /// Move a member's copies to the others, and forget it for good; it may be running or dead
    Remove(Target),
    /// Move a member's copies to the others; it stays, and still serves its clients
    Drain(Target),
    /// Give a drained member its share again, or call off a removal that has not finished
    Undrain(Target),
}

#[derive(Args)]
pub struct Target {
    /// The member's id or peer address, as `larder status` shows them
    #[arg(value_name = "ID|ADDRESS")]
    member: String,
    #[command(flatten)]
    remote: Remote,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (Target { member, remote }, role, done) = match self {
            Self::Remove(target) => (target, Role::Leaving, "is removed"),
            Self::Drain(target) => (target, Role::Drained, "is drained"),
            Self::Undrain(target) => (target, Role::Data, "holds its share"),
        };
        let status = remote.report()?.cluster.filter(|it| it.cluster.is_some());
        let status = status.context("the member that was asked is in no cluster; ask another")?;
        let member = find(&status, &member)?;
        let (id, address) = (member.id, escape(member.address.as_bytes()));
        ensure!(
            member.role != Role::Witness || role == Role::Leaving,
            "{address} is a witness, and holds no copies; it can only be removed"
        );
        remote.command(&format!("/members/{id}/{role}"))?;
        // A closed pipe must not pass for success while the copies are still moving.
        let say = |text: &str| _ = writeln!(io::stdout(), "member {id} at {address} {text}");
        let mut shown = String::new();
        while let Some(progress) = progress(&remote, id, role)? {
            if progress != shown {
                say(&progress);
            }
            shown = progress;
            std::thread::sleep(POLL_INTERVAL);
        }
        say(done);
        Ok(())
    }
}

fn find<'a>(status: &'a Status, text: &str) -> Result<&'a MemberStatus> {
    let id = text.trim().parse().ok().map(MemberId);
    let address = text.parse::<MemberAddress>().ok().map(|it| it.to_string());
    let is_meant = |it: &&MemberStatus| id == Some(it.id) || address.as_ref() == Some(&it.address);
    match Vec::from_iter(status.members.iter().filter(is_meant))[..] {
        [member] => Ok(member),
        [] => {
            let known = status.members.iter();
            let known = known.map(|it| format!("{} at {}", it.id, escape(it.address.as_bytes())));
            let known = Vec::from_iter(known).join(", ");
            bail!("the cluster has no member {text:?}; give the id or address of one of {known}")
        }
        _ => bail!("several members have had {text:?}; give an id from `larder status`"),
    }
}

/// What is left to do, if anything.
fn progress(remote: &Remote, id: MemberId, role: Role) -> Result<Option<String>> {
    let report = remote.report().context("the change goes on unwatched")?;
    let status = report.cluster.unwrap_or_default();
    let is_removed = report.state == Phase::Removed;
    ensure!(
        !is_removed || status.me == Some(id),
        "the member that was asked has been removed itself; ask another"
    );
    let member = (status.members.iter()).find(|it| it.id == id && !is_removed);
    let Some(member) = member else {
        ensure!(role == Role::Leaving, "member {id} has been removed");
        return Ok(None);
    };
    ensure!(
        member.role == role,
        "another command has changed the role of member {id} to {}",
        member.role
    );
    let (held, led) = (member.in_sync, member.primaries);
    let is_done = match role {
        Role::Leaving | Role::Witness => false,
        Role::Drained => held + led + member.copies == 0,
        Role::Data => held > 0 && held == member.copies && status.moving.is_empty(),
    };
    let hindrance = match (&status.waiting, member.heard) {
        (Some(reason), _) => format!("; waiting for {}", escape(reason.as_bytes())),
        (None, false) => "; it is silent".into(),
        (None, true) => String::new(),
    };
    let moving = status.moving.len();
    let progress = format!("holds {held} copies and leads {led}; {moving} are moving{hindrance}");
    Ok((!is_done).then_some(progress))
}
