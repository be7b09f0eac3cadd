//! What it costs to add, remove and restart members.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::fleet::{Fleet, await_that};
use super::{VALUE_BYTES, load, longest_wait, print_heading, print_row};
use crate::generator::data::KEY_BYTES;
use crate::generator::{self, Length, Load, Measurement, Target, Work};
use crate::protocol::Protocol::{self, Nifi, Redis};
use crate::units;

pub const COPIED_VALUE_BYTES: u32 = 1024;

/// What the clients of each member do, one request at a time on each connection.
const HABITS: [(Protocol, Work); 3] = [(Nifi, Work::Fill), (Nifi, Work::Get), (Redis, Work::Fill)];
const CONNECTIONS: u32 = 2;
/// Clients go on for this long before they look whether the change is over.
const STINT: Duration = Duration::from_millis(500);
/// Looking takes processor time from the members.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

enum Change {
    Join(&'static [usize]),
    Remove(usize),
    Restart(usize),
}

/// A run of keys whose writes were all acknowledged.
struct Written {
    protocol: Protocol,
    first_key: u64,
    keys: u32,
}

/// A wrong reply or a closed connection ends the run, so a row means that there was none.
pub fn reshape(fleet: &mut Fleet, keys: u32) -> Result<()> {
    print_heading(&[
        "Change",
        "Took",
        "Replies, all correct",
        "Longest wait",
        "Primaries",
        "Entries sent, over the newcomers' share",
    ]);
    let mut written = vec![Written {
        protocol: Nifi,
        first_key: 0,
        keys,
    }];
    // The first member to go has been the Raft leader from the start.
    let joins = [&[1][..], &[2], &[3, 4]].map(Change::Join);
    let (removals, restarts) = ([0, 1].map(Change::Remove), [2, 3, 4].map(Change::Restart));
    for change in joins.iter().chain(&removals).chain(&restarts) {
        let (before, sent_before) = (fleet.running().len(), fleet.total("/repaired_entries")?);
        let started = Instant::now();
        let measured = under_load(fleet, change, keys, &mut written)?;
        let (took, after) = (started.elapsed(), fleet.running().len());
        let moved = match change {
            Change::Join(newcomers) => {
                let share = fleet.total("/entries")? as f64 * newcomers.len() as f64 / after as f64;
                let sent = fleet.total("/repaired_entries")? - sent_before;
                format!("{:.2}", sent as f64 / share)
            }
            Change::Remove(_) | Change::Restart(_) => String::new(),
        };
        let name = match change {
            Change::Restart(member) => format!("Restart of member {member}"),
            Change::Join(_) | Change::Remove(_) => format!("{before} to {after} members"),
        };
        let primaries = Vec::from_iter(fleet.primaries()?.iter().map(u64::to_string));
        print_row(&[
            &name,
            &units::time(took.as_secs_f64()),
            &units::count(measured.iter().map(|it| it.replies as f64).sum()),
            &longest_wait(&measured),
            &primaries.join(", "),
            &moved,
        ]);
    }
    let checked = read_back(fleet, &written).context("reading back what was acknowledged")?;
    let checked = units::count(checked as f64);
    println!("\nAll {checked} acknowledged writes were read back.");
    Ok(())
}

pub fn copy(fleet: &mut Fleet, keys: u32) -> Result<()> {
    let idle_bytes = fleet.usage(0)?.anonymous_bytes;
    let (started, mut peak_bytes) = (Instant::now(), [0; 2]);
    fleet.launch(1)?;
    fleet.await_ready(1)?;
    let admitted = started.elapsed().as_secs_f64();
    await_that(|| {
        sleep(SAMPLE_INTERVAL);
        for (number, peak) in peak_bytes.iter_mut().enumerate() {
            *peak = fleet.usage(number)?.anonymous_bytes.max(*peak);
        }
        fleet.is_healthy()
    })?;
    let seconds = started.elapsed().as_secs_f64() - admitted;
    let held = fleet.figure(1, "/entries")?;
    ensure!(held == u64::from(keys), "the newcomer has {held} entries");

    let megabytes = f64::from(keys) * (KEY_BYTES as f64 + f64::from(COPIED_VALUE_BYTES)) / 1e6;
    print_heading(&[
        "Keys and values",
        "The newcomer is ready after",
        "Then in sync after",
        "Rate",
        "The sender's anonymous memory before",
        "Its peak",
        "The newcomer's peak",
    ]);
    print_row(&[
        &format!("{} MB", units::count(megabytes)),
        &units::time(admitted),
        &units::time(seconds),
        &format!("{} MB/s", units::count(megabytes / seconds)),
        &units::bytes(idle_bytes as f64),
        &units::bytes(peak_bytes[0] as f64),
        &units::bytes(peak_bytes[1] as f64),
    ]);
    Ok(())
}

/// Makes a change while every member that it spares has clients, until primaries are even again.
fn under_load(
    fleet: &mut Fleet,
    change: &Change,
    keys: u32,
    written: &mut Vec<Written>,
) -> Result<Vec<Measurement>> {
    let mut members = fleet.running();
    if let Change::Remove(member) | Change::Restart(member) = change {
        members.retain(|it| it != member);
    }
    let habits = members
        .iter()
        .flat_map(|&number| HABITS.map(|(protocol, work)| (fleet.target(number, protocol), work)));
    let (habits, is_over) = (Vec::from_iter(habits), &AtomicBool::new(false));
    std::thread::scope(|threads| {
        // Each writer has a block of keys that nobody else has had.
        let blocks = (written.len() as u64..).map(|block| block << u32::BITS);
        let clients = Vec::from_iter(blocks.zip(&habits).map(|(first_key, (target, work))| {
            let mut load = load(*work, CONNECTIONS, 1, keys, Length::Time(STINT));
            if *work == Work::Fill {
                (load.first_key, load.keys) = (first_key, u32::MAX);
            }
            (
                threads.spawn(move || keep_asking(target, load, is_over)),
                load,
            )
        }));
        let made = make(fleet, change);
        is_over.store(true, Ordering::Relaxed);

        let mut all = Vec::new();
        for ((client, load), (target, _)) in clients.into_iter().zip(&habits) {
            let measured = client.join().expect("the generator does not panic")?;
            let writes = measured.iter().filter(|_| load.work == Work::Fill);
            written.push(Written {
                protocol: target.protocol,
                first_key: load.first_key,
                keys: writes.map(|it| it.replies).sum::<u64>().try_into()?,
            });
            all.extend(measured);
        }
        made.map(|()| all)
    })
}

fn make(fleet: &mut Fleet, change: &Change) -> Result<()> {
    sleep(STINT);
    match *change {
        Change::Join(newcomers) => newcomers.iter().try_for_each(|&it| fleet.launch(it))?,
        Change::Remove(member) => fleet.remove(member)?,
        Change::Restart(member) => {
            fleet.stop(member)?;
            fleet.launch(member)?;
        }
    }
    fleet.await_balance()
}

fn keep_asking(target: &Target, mut load: Load, is_over: &AtomicBool) -> Result<Vec<Measurement>> {
    let mut stints = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let measured = generator::run(target, &load)?;
        if load.work == Work::Fill {
            load.first_key += measured.replies;
        }
        stints.push(measured);
    }
    Ok(stints)
}

fn read_back(fleet: &Fleet, written: &[Written]) -> Result<u64> {
    let read = |run: &Written| {
        let check = Load {
            work: Work::Check,
            first_key: run.first_key,
            ..Load::fill(run.keys, VALUE_BYTES, 1)
        };
        let target = fleet.target(fleet.running()[0], run.protocol);
        Ok(generator::run(&target, &check)?.replies)
    };
    written.iter().map(read).sum()
}
