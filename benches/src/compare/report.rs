//! The results as Markdown: Larder against its fastest peer, then every side in full.

use super::Contender;
use super::plan::Row;
use crate::generator::Measurement;
use crate::side::Side;
use crate::units;
use crate::usage::Usage;

pub fn print(rows: &[Row], contenders: &[Contender], rounds: u32) {
    let (mut ratios, mut details) = (Vec::new(), Vec::new());
    for row in rows {
        let label = row.label();
        let all: Vec<_> = contenders.iter().map(|it| Figures::of(it, row)).collect();
        details.extend(all.iter().map(|figures| detail_cells(&label, figures)));

        let (larder, peers): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.side == Side::Larder);
        let fastest = (peers.iter()).max_by(|a, b| a.rate().median.total_cmp(&b.rate().median));
        if let (Some(larder), Some(peer)) = (larder.first(), fastest) {
            ratios.push(ratio_cells(&label, larder, peer));
        }
    }
    println!("Rounds: {rounds}. Figures are medians, with the range over the rounds in brackets.");
    println!("Max is the slowest request of any round.");
    print_table(RATIO_HEADINGS, &ratios);
    print_table(DETAIL_HEADINGS, &details);
    print_table(
        HEAP_HEADINGS,
        &Vec::from_iter(contenders.iter().flat_map(heap_cells)),
    );
}

const HEAP_HEADINGS: [&str; 3] = ["Server", "Members", "Heap, bytes an entry"];

fn heap_cells(contender: &Contender) -> impl Iterator<Item = [String; 3]> {
    contender.entry_bytes.iter().map(|(members, rounds)| {
        let bytes = Spread::of(rounds.iter().copied()).show(|bytes| format!("{bytes:.1}"));
        [
            contender.program.title().to_owned(),
            members.to_string(),
            bytes,
        ]
    })
}

const RATIO_HEADINGS: [&str; 8] = [
    "Work",
    "Larder, ops/s",
    "Fastest peer, ops/s",
    "Ratio",
    "p99, Larder / peer",
    "Max",
    "CPU/op",
    "Durability",
];

fn ratio_cells(label: &str, larder: &Figures, peer: &Figures) -> [String; 8] {
    let pairs = larder.rounds.iter().zip(peer.rounds);
    let ratio = Spread {
        // The ratio of the medians, so that it agrees with the columns beside it.
        median: larder.rate().median / peer.rate().median,
        ..Spread::of(pairs.map(|(ours, theirs)| ours.per_second() / theirs.per_second()))
    };
    let both = |cell: fn(&Figures) -> String| format!("{} / {}", cell(larder), cell(peer));
    [
        label.to_owned(),
        larder.rate().show(units::count),
        format!("{}: {}", peer.title, peer.rate().show(units::count)),
        ratio.show(|ratio| format!("{ratio:.2}x")),
        both(|side| side.latency(0.99)),
        both(|side| side.latency_max()),
        both(|side| side.cpu()),
        both(|side| side.setting.to_owned()),
    ]
}

const DETAIL_HEADINGS: [&str; 12] = [
    "Work",
    "Server",
    "Durability",
    "ops/s",
    "p50",
    "p99",
    "p99.9",
    "Max",
    "CPU/op",
    "Resident",
    "Anonymous",
    "Generator busy",
];

fn detail_cells(label: &str, side: &Figures) -> [String; 12] {
    [
        label.to_owned(),
        side.title.to_owned(),
        side.setting.to_owned(),
        side.rate().show(units::count),
        side.latency(0.5),
        side.latency(0.99),
        side.latency(0.999),
        side.latency_max(),
        side.cpu(),
        units::bytes(side.spread(|it| usage(it).resident_bytes as f64).median),
        units::bytes(side.spread(|it| usage(it).anonymous_bytes as f64).median),
        units::percent(side.spread(Measurement::generator_busy).median),
    ]
}

fn print_table<const N: usize>(headings: [&str; N], lines: &[[String; N]]) {
    if lines.is_empty() {
        return;
    }
    println!("\n| {} |\n|{}", headings.join(" | "), "---|".repeat(N));
    for cells in lines {
        println!("| {} |", cells.join(" | "));
    }
}

/// One side's rounds of one row.
struct Figures<'a> {
    side: Side,
    title: &'a str,
    setting: &'static str,
    rounds: &'a [Measurement],
}

impl<'a> Figures<'a> {
    fn of(contender: &'a Contender, row: &Row) -> Self {
        Self {
            side: contender.side,
            title: contender.program.title(),
            setting: contender.program.setting(row.durability),
            rounds: &contender.trial(row).expect("every row has a trial").rounds,
        }
    }

    fn spread(&self, figure: impl Fn(&Measurement) -> f64) -> Spread {
        Spread::of(self.rounds.iter().map(figure))
    }

    fn rate(&self) -> Spread {
        self.spread(Measurement::per_second)
    }

    fn latency(&self, quantile: f64) -> String {
        units::time(self.spread(|it| it.latency_seconds(quantile)).median)
    }

    fn latency_max(&self) -> String {
        units::time(self.spread(|it| it.latency_seconds(1.0)).highest)
    }

    fn cpu(&self) -> String {
        units::time(self.spread(|it| it.seconds_per_reply(usage(it).cpu)).median)
    }
}

fn usage(measured: &Measurement) -> Usage {
    measured.server.expect("we started the server")
}

struct Spread {
    lowest: f64,
    median: f64,
    highest: f64,
}

impl Spread {
    fn of(figures: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self {
            lowest: sorted[0],
            median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]),
            highest: sorted[last],
        }
    }

    fn show(&self, unit: impl Fn(f64) -> String) -> String {
        if self.lowest == self.highest {
            return unit(self.median);
        }
        let [lowest, median, highest] = [self.lowest, self.median, self.highest].map(unit);
        format!("{median} ({lowest} to {highest})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_shows_the_median_and_the_range() {
        let show = |figures: &[f64]| Spread::of(figures.iter().copied()).show(units::count);
        assert_eq!(show(&[1e6]), "1,000,000");
        assert_eq!(show(&[9.0, 1.0, 2.0]), "2 (1 to 9)");
        assert_eq!(show(&[9.0, 1.0, 2.0, 4.0]), "3 (1 to 9)");
    }
}
