//! The closing table.

use larder_engine_benches::table;

pub const LARDER: &str = "Larder";

#[derive(Default)]
pub struct Ratios {
    works: Vec<String>,
    sides: Vec<&'static str>,
    rates: Vec<Rate>,
}

struct Rate {
    work: String,
    side: &'static str,
    keys_per_second: f64,
}

impl Ratios {
    pub fn note(&mut self, work: &str, side: &'static str, keys_per_second: f64) {
        let work = work.to_owned();
        if !self.works.contains(&work) {
            self.works.push(work.clone());
        }
        if !self.sides.contains(&side) {
            self.sides.push(side);
        }
        self.rates.push(Rate {
            work,
            side,
            keys_per_second,
        });
    }

    pub fn print(&self, keys: u64) {
        table::begin(
            &format!("Thousands of keys a second, in a store of {keys}"),
            &[&["Work"], &self.sides[..], &["Larder ÷ best peer"]].concat(),
        );
        for work in &self.works {
            let rate_of = |side: &str| {
                let found = self
                    .rates
                    .iter()
                    .find(|rate| rate.work == *work && rate.side == side);
                found.map(|rate| rate.keys_per_second)
            };
            let peers = self.sides.iter().filter(|&&side| side != LARDER);
            let best = peers.filter_map(|side| rate_of(side)).reduce(f64::max);
            let ratio = rate_of(LARDER)
                .zip(best)
                .map(|(ours, best)| format!("{:.2}", ours / best));
            let rates = self
                .sides
                .iter()
                .map(|side| rate_of(side).map(|rate| format!("{:.1}", rate / 1e3)));
            // A filter leaves gaps.
            let cells: Vec<_> = rates
                .chain([ratio])
                .map(Option::unwrap_or_default)
                .collect();
            table::row(work, &cells);
        }
    }
}
