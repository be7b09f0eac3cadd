//! A healthy cluster under load.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::fleet::Fleet;
use super::{ALL, VALUE_BYTES, load, longest_wait, print_heading, print_row, run_on_each};
use crate::generator::{self, Length, Load, Measurement, Work};
use crate::protocol::Protocol::{Nifi, Redis};
use crate::units;

const ROW_LENGTH: Length = Length::Time(Duration::from_secs(3));

/// Overwrites, so that the members compact as well, and the disk does not fill.
pub fn saturation(trio: &Fleet, keys: u32, duration: Duration) -> Result<()> {
    // Every failover, and every copy that leaves or joins, changes the table.
    let decisions = || -> Result<_> {
        let figure = |pointer| trio.figure(0, pointer);
        Ok((figure("/table_version")?, figure("/cluster/term")?))
    };
    let (version, term) = decisions()?;
    let writes = load(Work::Put, 50, 32, keys, Length::Time(duration));
    let measured = run_on_each(&ALL.map(|it| trio.target(it, Nifi)), &writes, || Ok(()))?;
    let (later_version, later_term) = decisions()?;

    print_heading(&[
        "Load for",
        "Writes a second",
        "Longest wait",
        "Changes to the table",
        "Raft elections",
    ]);
    print_row(&[
        &units::time(duration.as_secs_f64()),
        &units::count(measured.iter().map(Measurement::per_second).sum()),
        &longest_wait(&measured),
        &(later_version - version).to_string(),
        &(later_term - term).to_string(),
    ]);
    ensure!(
        (later_version, later_term) == (version, term),
        "the load alone unsettled the cluster"
    );
    Ok(())
}

pub fn throughput(trio: &Fleet, keys: u32) -> Result<()> {
    // Member 0 is the primary of Redis's databases while it is well.
    let routes = [
        ("Redis, at the primary", trio.target(0, Redis)),
        ("Redis, forwarded", trio.target(1, Redis)),
        ("NiFi, two thirds forwarded", trio.target(1, Nifi)),
    ];
    generator::run(&routes[0].1, &Load::fill(keys, VALUE_BYTES, 1))?;

    print_heading(&["Work", "Connections", "Route", "A second", "p50", "p99"]);
    for (name, work) in [("Get", Work::Get), ("Put if absent", Work::PutIfAbsent)] {
        for (shape, connections, depth) in [("1", 1, 1), ("50", 50, 1), ("50, 32 deep", 50, 32)] {
            for (route, target) in &routes {
                let load = load(work, connections, depth, keys, ROW_LENGTH);
                let measured = generator::run(target, &load)?;
                print_row(&[
                    name,
                    shape,
                    route,
                    &units::count(measured.per_second()),
                    &units::time(measured.latency_seconds(0.5)),
                    &units::time(measured.latency_seconds(0.99)),
                ]);
            }
        }
    }
    Ok(())
}
