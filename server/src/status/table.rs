//! A report as people read it. Whatever came as text is escaped, since peers had a hand in it.

use std::io::{self, Write};

use larder_net::cluster::{MemberStatus, Status};

use super::{Report, lacks_voters};
use crate::text::escape;

const RANGES_SHOWN_MAX: usize = 6;
const HEADINGS: [&str; 9] = [
    "Member", "Id", "Site", "Role", "Contact", "Raft", "Leads", "In sync", "Starts",
];
/// The columns after these hold numbers.
const TEXT_COLUMNS: usize = 6;

pub fn print(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut fact = |name: &str, text: &str| writeln!(out, "{name:<14}{text}");
    fact("State", &report.state.to_string())?;
    if let Some(reason) = report.waiting_for() {
        fact("Waiting for", &reason)?;
    }
    if let Some(entries) = report.entries {
        fact("Entries", &format!("{entries} on this member"))?;
    }
    let Some(status) = &report.cluster else {
        return fact("Cluster", "none: this member is alone");
    };
    let name = escape(status.name.as_bytes());
    let Some(id) = &status.cluster else {
        fact(
            "Cluster",
            &format!("{name}, not founded yet, or not joined"),
        )?;
        return (status.members.iter()).try_for_each(|it| fact("Asking", &address(it)));
    };
    fact("Cluster", &format!("{name} ({})", escape(id.as_bytes())))?;
    let leader = status
        .members
        .iter()
        .find(|it| Some(it.id) == status.leader);
    let leader = leader.map_or("none".into(), address);
    fact("Raft leader", &format!("{leader}, in term {}", status.term))?;
    if lacks_voters(status) {
        fact("Voters", "fewer than three so far")?;
    }
    for (index, line) in partitions(status).iter().enumerate() {
        fact(if index == 0 { "Partitions" } else { "" }, line)?;
    }
    writeln!(out)?;
    print_members(out, status)
}

fn partitions(status: &Status) -> Vec<String> {
    let all = status.partitions;
    let troubles = [
        (&status.short_of_copies, "short of copies"),
        (&status.without_primary, "without a primary"),
        (&status.moving, "moving"),
    ];
    let troubles = troubles.into_iter().filter(|(those, _)| !those.is_empty());
    let lines = Vec::from_iter(
        troubles.map(|(those, what)| format!("{} of {all} {what}: {}", those.len(), ranges(those))),
    );
    if lines.is_empty() {
        return vec![format!("{all}, with every copy in sync")];
    }
    lines
}

fn print_members(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let row = |member: &MemberStatus| {
        let contact = match member.heard {
            _ if status.me == Some(member.id) => "self",
            true => "heard",
            false => "silent",
        };
        let raft = match member.votes {
            _ if status.leader == Some(member.id) => "leader",
            true => "voter",
            false => "",
        };
        let zone = member.zone.iter().map(|zone| format!("{zone}/"));
        let site = String::from_iter(zone) + &member.host;
        [
            address(member),
            member.id.to_string(),
            format!("{:.130}", escape(site.as_bytes())),
            member.role.to_string(),
            contact.into(),
            raft.into(),
            member.primaries.to_string(),
            format!("{}/{}", member.in_sync, member.copies),
            member.incarnation.to_string(),
        ]
    };
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(status.members.iter().map(row));
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let width = rows.iter().map(|row| row[column].len()).fold(0, usize::max);
            match column {
                ..TEXT_COLUMNS => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            }
        });
        writeln!(out, "{}", Vec::from_iter(cells).join("   "))?;
    }
    Ok(())
}

/// Cut to the length of the longest host name, which also bounds the width of its column.
fn address(member: &MemberStatus) -> String {
    format!("{:.260}", escape(member.address.as_bytes()))
}

/// Such as `0-4, 7, ...`.
fn ranges(numbers: &[u16]) -> String {
    let runs = numbers.chunk_by(|one, next| one.checked_add(1) == Some(*next));
    let mut ranges = Vec::from_iter(runs.map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    }));
    if ranges.len() > RANGES_SHOWN_MAX {
        ranges.splice(RANGES_SHOWN_MAX.., ["...".into()]);
    }
    ranges.join(", ")
}

#[cfg(test)]
mod tests {
    use larder_net::cluster::{MemberId, Role};

    use super::*;
    use crate::status::Phase;

    #[test]
    fn a_cluster_in_trouble_fits_one_screen_and_a_peers_text_stays_text() {
        let member = |id, address: &str, primaries, in_sync| MemberStatus {
            id: MemberId(id),
            address: address.into(),
            role: Role::Data,
            votes: true,
            host: format!("h{id}"),
            zone: (id == 1).then(|| "east".into()),
            heard: in_sync > 0,
            incarnation: 1,
            primaries,
            copies: 271,
            in_sync,
        };
        let status = Status {
            cluster: Some("00ff".into()),
            name: "larder".into(),
            moving: vec![5],
            me: Some(MemberId(0)),
            members: vec![
                member(0, "nifi-1:7557", 136, 271),
                member(1, "nifi-2:7557", 126, 271),
                member(2, "\x1b[2J:1", 9, 0),
            ],
            leader: Some(MemberId(1)),
            term: 3,
            partitions: 271,
            short_of_copies: (0..271).collect(),
            without_primary: vec![2, 3, 4, 8, 11, 14, 17, 20, 23],
            waiting: Some("a\nState       ready".into()),
        };
        let report = Report {
            state: Phase::Ready,
            entries: Some(42),
            repaired_entries: Some(0),
            table_version: Some(9),
            cluster: Some(status),
        };
        let mut text = Vec::new();
        print(&mut text, &report).unwrap();
        let expected = r"State         ready
Waiting for   a\x0aState       ready
Entries       42 on this member
Cluster       larder (00ff)
Raft leader   nifi-2:7557, in term 3
Partitions    271 of 271 short of copies: 0-270
              9 of 271 without a primary: 2-4, 8, 11, 14, 17, 20, ...
              1 of 271 moving: 5

Member        Id   Site      Role   Contact   Raft     Leads   In sync   Starts
nifi-1:7557   0    h0        data   self      voter      136   271/271        1
nifi-2:7557   1    east/h1   data   heard     leader     126   271/271        1
\x1b[2J:1     2    h2        data   silent    voter        9     0/271        1
";
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}
