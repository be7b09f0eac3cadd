//! What it costs to lose members, and to get them back.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::fleet::Fleet;
use super::{ALL, load, longest_wait, print_heading, print_row, run_on_each};
use crate::generator::{self, Length, Work};
use crate::protocol::Protocol::Nifi;
use crate::units;

const BEFORE_FAULT: Duration = Duration::from_secs(1);
const AFTER_FAULT: Duration = Duration::from_secs(4);
const WRITES_MISSED: u64 = 1000;
const READS_AFTER_RESTART: u64 = 200_000;

/// A wrong reply or a closed connection ends the run, so a row means that there was none.
pub fn failover(trio: &mut Fleet) -> Result<()> {
    print_heading(&[
        "Fault",
        "Member",
        "Longest wait at the others",
        "Replies, all correct",
        "In sync again after its return",
    ]);
    let length = Length::Time(BEFORE_FAULT + AFTER_FAULT);
    let deduplication = load(Work::GetAndPutIfAbsent, 8, 1, 1, length);
    for (fault, signal) in [("Killed", Signal::KILL), ("Frozen", Signal::STOP)] {
        let first = trio.leader()?;
        for victim in ALL.map(|step| (first + step) % ALL.len()) {
            trio.await_balance()?;
            let member = if trio.leader()? == victim {
                format!("{victim}, the Raft leader")
            } else {
                victim.to_string()
            };
            let targets = others(victim).map(|number| trio.target(number, Nifi));
            let measured = run_on_each(&targets, &deduplication, || {
                sleep(BEFORE_FAULT);
                trio.signal(victim, signal)
            });
            let measured = measured.with_context(|| format!("{fault}: member {member}"))?;

            let returned = Instant::now();
            if signal == Signal::STOP {
                trio.signal(victim, Signal::CONT)?;
            } else {
                trio.kill(&[victim])?;
                trio.launch(victim)?;
            }
            trio.await_health()?;
            print_row(&[
                fault,
                &member,
                &longest_wait(&measured),
                &units::count(measured.iter().map(|it| it.replies as f64).sum()),
                &since(returned),
            ]);
        }
    }
    Ok(())
}

pub fn catch_up(trio: &mut Fleet, keys: u32) -> Result<()> {
    print_heading(&[
        "Member",
        "Writes missed",
        "Ready after",
        "In sync after",
        "Entries sent to it",
    ]);
    let writes = load(Work::Put, 8, 1, keys, Length::Requests(WRITES_MISSED));
    for absent in ALL {
        let sent = |trio: &Fleet| -> Result<u64> {
            let figures = others(absent).map(|number| trio.figure(number, "/repaired_entries"));
            figures.into_iter().sum()
        };
        trio.await_balance()?;
        trio.kill(&[absent])?;
        generator::run(&trio.target(others(absent)[0], Nifi), &writes)?;
        let (sent_before, started) = (sent(trio)?, Instant::now());
        trio.launch(absent)?;
        trio.await_ready(absent)?;
        let ready = since(started);
        trio.await_health()?;
        let in_sync = since(started);
        print_row(&[
            &absent.to_string(),
            &units::count(WRITES_MISSED as f64),
            &ready,
            &in_sync,
            &units::count((sent(trio)? - sent_before) as f64),
        ]);
    }
    Ok(())
}

pub fn restart(trio: &mut Fleet, keys: u32) -> Result<()> {
    print_heading(&[
        "Order of starts",
        "1,000 reads answered after",
        "In sync after",
        "Further reads, all correct",
    ]);
    let reads = |count| load(Work::Get, 10, 100, keys, Length::Requests(count));
    for order in [[0, 1, 2], [2, 1, 0]] {
        trio.kill(&ALL)?;
        let (target, started) = (trio.target(order[0], Nifi), Instant::now());
        order.iter().try_for_each(|&number| trio.launch(number))?;
        trio.await_ready(order[0])?;
        generator::run(&target, &reads(1000))?;
        let answered = since(started);
        trio.await_health()?;
        let in_sync = since(started);
        let checked = generator::run(&target, &reads(READS_AFTER_RESTART))?;
        print_row(&[
            &order.map(|number| number.to_string()).join(", "),
            &answered,
            &in_sync,
            &units::count(checked.replies as f64),
        ]);
    }
    Ok(())
}

fn since(start: Instant) -> String {
    units::time(start.elapsed().as_secs_f64())
}

fn others(number: usize) -> [usize; 2] {
    [(number + 1) % 3, (number + 2) % 3]
}
