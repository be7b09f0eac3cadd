//! Reading maps a few pages at a time, so that nobody else is held up.

use std::collections::VecDeque;

use larder_engine::{Cursor, Map};

use super::Caller;
use crate::hazelcast::fault::Fault;
use crate::op::{KeyPage, Op, Outcome};

const PAGE_ENTRIES: usize = 256;
/// In a cluster, these are asked for side by side.
const PAGES_AT_ONCE: usize = 16;

pub struct Walk {
    /// Each is a map narrowed to one partition.
    unread: VecDeque<(Map, Cursor)>,
    read: VecDeque<(Map, KeyPage)>,
    values: bool,
}

impl Walk {
    pub fn of_keys(parts: impl IntoIterator<Item = Map>) -> Self {
        Self {
            unread: parts
                .into_iter()
                .map(|it| (it, Cursor::default()))
                .collect(),
            read: VecDeque::new(),
            values: false,
        }
    }

    pub fn of_entries(parts: impl IntoIterator<Item = Map>) -> Self {
        let values = true;
        Self {
            values,
            ..Self::of_keys(parts)
        }
    }

    /// The next page that is not empty, and the part that it is from.
    pub async fn next(&mut self, caller: &mut Caller) -> Result<Option<(Map, KeyPage)>, Fault> {
        while self.read.is_empty() && !self.unread.is_empty() {
            let asked = self.unread.drain(..self.unread.len().min(PAGES_AT_ONCE));
            let asked = Vec::from_iter(asked);
            let pages = caller.pages(&asked, PAGE_ENTRIES, self.values).await?;
            for ((part, _), page) in std::iter::zip(asked, pages) {
                self.unread.extend(page.next.map(|cursor| (part, cursor)));
                if !page.keys.is_empty() {
                    self.read.push_back((part, page));
                }
            }
        }
        if !self.read.is_empty() {
            tokio::task::yield_now().await;
        }
        Ok(self.read.pop_front())
    }
}

impl Caller {
    /// A page of each part. Its cursor never leads into another.
    pub async fn pages(
        &mut self,
        parts: &[(Map, Cursor)],
        limit: usize,
        values: bool,
    ) -> Result<Vec<KeyPage>, Fault> {
        let scans = parts.iter().map(|&(map, cursor)| Op::Scan {
            map,
            cursor,
            limit,
            values,
        });
        let outcomes = self.run(&Vec::from_iter(scans)).await?;
        let pages = std::iter::zip(parts, outcomes).map(|((part, _), outcome)| {
            let Outcome::Keys(mut page) = std::mem::replace(outcome, Outcome::Done) else {
                unreachable!("the scan was not refused");
            };
            let partition = part.partition().map(u64::from);
            page.next
                .take_if(|next| Some(next.partition()) != partition);
            page
        });
        Ok(pages.collect())
    }
}
