//! `larder recover`, the last resort when a majority of the voters will never return.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;
use larder_engine::disk::{Directory, Disk};
use larder_net::cluster::{self, Recovery};

use crate::offline::explain;
use crate::settings::members;
use crate::text::escape;

#[derive(Args)]
pub struct Command {
    /// A survivor's data directory, which no member may be using
    dir: PathBuf,
    /// The peer address of every member that is left, this one's too, as `larder status` shows it
    #[arg(long, required = true, value_name = "HOST[:PORT],...", value_parser = members::list)]
    survivors: Vec<members::List>,
    /// Do it. Without this, nothing is changed
    #[arg(long)]
    accept_data_loss: bool,
}

impl Command {
    /// Says whether the directory was changed.
    pub fn run(self) -> Result<bool> {
        let survivors = Vec::from_iter(self.survivors.iter().flatten().map(ToString::to_string));
        let recover = |directory: Directory, dry_run| {
            let disk: Arc<dyn Disk> = Arc::new(directory);
            cluster::recover(&disk, &survivors, dry_run).map_err(|error| anyhow!("{error}"))
        };
        let recovery = recover(Directory::read_only(&self.dir).map_err(explain)?, true)?;
        let mut text = warning(&recovery);
        if self.accept_data_loss {
            recover(Directory::open(&self.dir).map_err(explain)?, false)?;
            text += "Done. Run the same command on every other survivor, and then start them all.";
        } else {
            text += "Nothing was changed. To go ahead, stop every survivor, and run this on each \
                     with --accept-data-loss.";
        }
        writeln!(io::stdout(), "{text}")?;
        Ok(self.accept_data_loss)
    }
}

fn warning(recovery: &Recovery) -> String {
    let lost = escape(recovery.lost.join(", ").as_bytes());
    let (empty, behind) = (&recovery.without_copy, &recovery.without_copy_in_sync);
    let redis = match empty.contains(&0) || behind.contains(&0) {
        true => "Redis's databases are in one of those partitions.\n",
        false => "",
    };
    format!(
        "WARNING: recovery makes a new cluster of the survivors, and CAN LOSE ACKNOWLEDGED WRITES.\n\
         \n\
         Members that can never return:                    {lost}\n\
         Partitions that lose every key:                   {}\n\
         Partitions that go back to an out-of-date copy:   {}\n\
         {redis}\
         Counters and references may go back, and so give a number twice. Every lock is freed.\n\
         \n\
         These counts are from the last table that this member saw. Whatever the others took while \
         it was out of touch is lost as well. If they are still running somewhere, there will be \
         two clusters that disagree.\n\n",
        empty.len(),
        behind.len(),
    )
}
