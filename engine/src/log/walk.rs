//! Reading the log in order: over the gaps between starts, and past damage.

use std::ops::Range;

use super::segments::View;
use crate::error::Result;
use crate::format::record::{self, Header, Record};

/// How much of the log is brought into memory at a time.
const LOAD_BYTES: u64 = 1 << 20;

pub enum Step<'a> {
    Record(Record<'a>),
    /// No record starts anywhere in here.
    Unreadable(Range<u64>),
}

pub struct Walk<'a> {
    view: &'a View<'a>,
    position: u64,
    /// Where the next gap starts, or the view ends.
    run_end: u64,
    loaded: u64,
    search_bytes_max: u64,
    /// A search passes over records with longer heads.
    sought_bytes_max: usize,
}

impl<'a> Walk<'a> {
    pub fn new(view: &'a View<'a>, position: u64) -> Self {
        Self {
            view,
            position,
            run_end: position,
            loaded: position,
            search_bytes_max: u64::MAX,
            sought_bytes_max: usize::MAX,
        }
    }

    /// After a bad record, looks only for those as short as a commit mark, and only so far. Stale
    /// bytes abound in false headers, each of which could cost the checksum of a MiB.
    pub fn seeking_marks_within(self, search_bytes_max: u64) -> Self {
        Self {
            search_bytes_max,
            sought_bytes_max: record::MARK_BYTES_MAX,
            ..self
        }
    }

    /// Where the next step begins.
    pub fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Step<'a>>> {
        if self.position >= self.run_end && !self.enter_next_run() {
            return Ok(None);
        }
        let start = self.position;
        match self.read()? {
            Some(record) => {
                self.position = record.end();
                Ok(Some(Step::Record(record)))
            }
            None => Ok(self
                .search()?
                .then_some(Step::Unreadable(start..self.position))),
        }
    }

    /// Whether the record just passed has a good value too, if that is a large one.
    #[inline]
    pub fn is_whole(&mut self, record: &Record) -> Result<bool> {
        while record.header.is_large() && self.loaded < record.end() {
            self.loaded = self.view.segments.load(self.loaded, record.end())?;
        }
        Ok(record.is_whole(self.view))
    }

    fn enter_next_run(&mut self) -> bool {
        self.run_end = self.view.end;
        for gap in &self.view.segments.gaps {
            if gap.start > self.position {
                self.run_end = gap.start.min(self.view.end);
                break;
            }
            self.position = self.position.max(gap.end);
        }
        self.position < self.run_end
    }

    #[inline]
    fn load(&mut self) -> Result<()> {
        if self.position >= self.loaded {
            let end = self.run_end.min(self.position + LOAD_BYTES);
            self.loaded = self.view.segments.load(self.position, end)?;
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self) -> Result<Option<Record<'a>>> {
        self.load()?;
        Ok(Record::read(self.view, self.position).filter(|record| record.end() <= self.run_end))
    }

    fn is_worth_verifying(&mut self) -> Result<bool> {
        self.load()?;
        Ok(
            Header::read(self.view, self.position).is_some_and(|header| {
                header.head_bytes() <= self.sought_bytes_max
                    && self.position + header.record_bytes() <= self.run_end
            }),
        )
    }

    /// Moves to the next good record or the end of the run. Returns false if it gave up first.
    #[cold]
    fn search(&mut self) -> Result<bool> {
        let give_up_at = self.position.saturating_add(self.search_bytes_max);
        while self.position < self.run_end.min(give_up_at) {
            let next = self.position + 1;
            let chunk = self.view.bytes(next);
            let within_reach = chunk
                .len()
                .min(LOAD_BYTES.min(self.search_bytes_max) as usize);
            self.position = match within_reach {
                0 => self.view.segments.end_of_segment(next),
                _ => next + record::skip_to_candidate(&chunk[..within_reach]) as u64,
            };
            if self.position < self.run_end && self.is_worth_verifying()? && self.read()?.is_some()
            {
                return Ok(true);
            }
        }
        self.position = self.position.min(self.run_end);
        Ok(self.position == self.run_end)
    }
}
