//! The `compare` command: the same loads on Larder and its peers, one server at a time.

mod isolation;
mod plan;
mod report;
mod server;

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

pub use self::isolation::Core;
use self::plan::{Plan, Row};
pub use self::server::Server;
use crate::generator::{Length, Load, Measurement};
use crate::protocol::Protocol;
use crate::side::{Program, Side};
use crate::units;

#[derive(Args)]
pub struct Options {
    protocol: Protocol,
    /// How many times to measure each row on each side [default: 3, or 2 for hazelcast]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Keep only the rows whose label holds this text; may be repeated, to keep more
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// The servers to measure, separated by commas [default: Larder and every peer]
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,
    /// Run the timed rows this many times longer, for steadier figures
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    stretch: u32,
    /// Divide the keys and the warm-up by this, to try the harness; the figures then mean little
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    shrink: u32,
}

/// One side, and all that was measured of it.
struct Contender {
    side: Side,
    program: Box<dyn Program>,
    trials: Vec<Trial>,
    /// Heap bytes for each entry, in each round, by the number of members.
    entry_bytes: BTreeMap<usize, Vec<f64>>,
}

/// One row on one side. Rows that differ only in a durability that the side lacks share a trial.
struct Trial {
    row: Row,
    rounds: Vec<Measurement>,
}

pub fn run(options: &Options) -> Result<()> {
    let plan = Plan::of(options.protocol);
    let rows = chosen_rows(plan.rows, options)?;
    let mut contenders = chosen_sides(plan.peers, &options.sides)?
        .into_iter()
        .map(|side| Contender::install(side, &rows))
        .collect::<Result<Vec<_>>>()?;

    if contenders.iter().any(|it| it.program.listens_everywhere()) {
        isolation::enter_private_network()?;
    }
    let [generator_core, server_core] = Core::pair()?;
    generator_core.pin()?;

    let rounds = options.rounds.unwrap_or(plan.rounds);
    for round in 1..=rounds {
        let start = Instant::now();
        let mut order: Vec<_> = contenders.iter_mut().collect();
        // So that a machine that drifts favours nobody.
        if round.is_multiple_of(2) {
            order.reverse();
        }
        for contender in order {
            (contender.run_round(options.protocol, server_core))
                .with_context(|| format!("measuring {}", contender.program.title()))?;
        }
        eprintln!("round {round} took {} s", start.elapsed().as_secs());
    }
    report::print(&rows, &contenders, rounds);
    Ok(())
}

fn chosen_rows(mut rows: Vec<Row>, options: &Options) -> Result<Vec<Row>> {
    let labels: Vec<_> = rows.iter().map(Row::label).collect();
    if !options.only.is_empty() {
        rows.retain(|row| options.only.iter().any(|text| row.label().contains(text)));
    }
    ensure!(
        !rows.is_empty(),
        "--only matches none of the rows:\n{}",
        labels.join("\n")
    );
    for row in &mut rows {
        for load in [&mut row.warm_up, &mut row.load] {
            load.keys /= options.shrink;
            match &mut load.length {
                Length::Time(time) => *time *= options.stretch,
                Length::Requests(requests) => *requests /= u64::from(options.shrink),
            }
        }
    }
    Ok(rows)
}

fn chosen_sides(peers: &[Side], wanted: &[Side]) -> Result<Vec<Side>> {
    let mut sides = [peers, &[Side::Larder]].concat();
    ensure!(
        wanted.iter().all(|side| sides.contains(side)),
        "--sides names a server that does not speak this protocol"
    );
    sides.retain(|side| wanted.is_empty() || wanted.contains(side));
    Ok(sides)
}

impl Contender {
    fn install(side: Side, rows: &[Row]) -> Result<Self> {
        let mut contender = Self {
            side,
            program: side.install()?,
            trials: Vec::new(),
            entry_bytes: BTreeMap::new(),
        };
        for &row in rows {
            if contender.trial(&row).is_none() {
                let rounds = Vec::new();
                contender.trials.push(Trial { row, rounds });
            }
        }
        Ok(contender)
    }

    fn trial(&self, row: &Row) -> Option<&Trial> {
        let start = |row| start_of(&*self.program, row);
        (self.trials.iter()).find(|it| start(&it.row) == start(row) && it.row.load == row.load)
    }

    fn run_round(&mut self, protocol: Protocol, core: Core) -> Result<()> {
        let program = &*self.program;
        let same_start =
            |a: &Trial, b: &Trial| start_of(program, &a.row) == start_of(program, &b.row);
        for trials in self.trials.chunk_by_mut(same_start) {
            let first = trials[0].row;
            let server = Server::start(program, protocol, first.members, first.durability, core)?;
            if first.weighs_entries {
                let bytes =
                    weigh_entries(&server, program, &first.warm_up).context("warming up")?;
                self.entry_bytes
                    .entry(first.members)
                    .or_default()
                    .push(bytes);
            } else {
                server.run(&first.warm_up).context("warming up")?;
            }
            for Trial { row, rounds } in trials {
                if let Some(length) = row.lead_in {
                    server
                        .run(&Load { length, ..row.load })
                        .with_context(|| row.label())?;
                }
                server.settle()?;
                let measured = server.run(&row.load).with_context(|| row.label())?;
                let rate = units::count(measured.per_second());
                eprintln!("{}: {}: {rate} a second", program.title(), row.label());
                rounds.push(measured);
            }
        }
        Ok(())
    }
}

/// Runs the fill, and returns how much the heap of all members grew for each of its keys.
fn weigh_entries(server: &Server, program: &dyn Program, fill: &Load) -> Result<f64> {
    // A few keys come first, so that buffers and empty partitions are not charged to the rest.
    let few = fill.keys / 100;
    server.run(&Load::fill(few, fill.value_bytes, 2))?;
    let before = server.heap_bytes(program)?;
    server.run(fill)?;
    let growth = server.heap_bytes(program)? as f64 - before as f64;
    Ok(growth / f64::from(fill.keys - few))
}

/// All that decides the state of a freshly started, warmed server.
fn start_of(program: &dyn Program, row: &Row) -> (&'static str, usize, Load) {
    (program.setting(row.durability), row.members, row.warm_up)
}
