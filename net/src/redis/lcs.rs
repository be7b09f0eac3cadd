//! The longest common subsequence of two values.

use bytes::Bytes;

use super::frame::{Error, Frame};
use crate::member::off_thread;

/// The table has a cell for each pair of bytes. Redis charges this much for one.
const CELL_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, Default)]
pub struct Lcs {
    pub only_length: bool,
    pub positions: bool,
    pub with_run_lengths: bool,
    pub run_length_min: usize,
}

/// Bytes that are next to each other in both values.
struct Run {
    starts: [usize; 2],
    len: usize,
}

impl Lcs {
    pub async fn reply(
        self,
        first: Bytes,
        second: Bytes,
        table_bytes_max: usize,
    ) -> Result<Frame, Error> {
        if (first.len() + 1).saturating_mul(second.len() + 1) > table_bytes_max / CELL_BYTES {
            return Err(Error::fixed(
                "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
            ));
        }
        Ok(off_thread(move || self.describe(&runs(&first, &second), &first)).await)
    }

    fn describe(self, runs: &[Run], first: &[u8]) -> Frame {
        let length = Frame::count(runs.iter().map(|run| run.len).sum());
        if self.positions {
            let matches = runs
                .iter()
                .filter(|run| run.len >= self.run_length_min)
                .map(|run| {
                    let ends = |start| {
                        Frame::Array(vec![Frame::count(start), Frame::count(start + run.len - 1)])
                    };
                    let length = self.with_run_lengths.then_some(Frame::count(run.len));
                    Frame::Array(run.starts.map(ends).into_iter().chain(length).collect())
                });
            Frame::fields([
                ("matches", Frame::Array(matches.collect())),
                ("len", length),
            ])
        } else if self.only_length {
            length
        } else {
            let parts = runs
                .iter()
                .rev()
                .flat_map(|run| &first[run.starts[0]..][..run.len]);
            Frame::Bulk(parts.copied().collect())
        }
    }
}

/// Last run first.
fn runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    // The cell at (row, column) is the answer's length for that many bytes of each value.
    let width = second.len() + 1;
    let mut cells = vec![0_u32; (first.len() + 1) * width];
    for (row, one) in (1..).zip(first) {
        for (cell, other) in (row * width + 1..).zip(second) {
            cells[cell] = match one == other {
                true => cells[cell - width - 1] + 1,
                false => cells[cell - width].max(cells[cell - 1]),
            };
        }
    }

    let (mut row, mut column, mut runs) = (first.len(), second.len(), Vec::<Run>::new());
    while row > 0 && column > 0 {
        let cell = row * width + column;
        if first[row - 1] == second[column - 1] {
            let longer = runs
                .pop_if(|run| run.starts == [row, column])
                .map_or(0, |run| run.len);
            (row, column) = (row - 1, column - 1);
            runs.push(Run {
                starts: [row, column],
                len: longer + 1,
            });
        } else if cells[cell - width] > cells[cell - 1] {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    runs
}
