//! Requests that concern all of a map.

use std::collections::BTreeSet;

use super::redis::{Reply, names_of};
use super::{Client, LOCKED_KEY, Line, Protocol, Trouble};
use crate::cluster::request::{Answer, Key, Request, Space};
use crate::cluster::time::now;
use crate::cluster::violation::Invariant;

/// How a map's keys are asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// NiFi's of `Space::Spread`, or Hazelcast's.
    KeySet,
    Keys,
    /// A few at a time.
    Scan,
}

impl Client {
    /// The names in a map. For each of the `witnesses`, the history notes whether it was listed.
    pub async fn list(
        &mut self,
        listing: Listing,
        space: Space,
        witnesses: &[Key],
    ) -> Result<BTreeSet<String>, Answer> {
        let asked = now();
        let protocol = match listing {
            Listing::KeySet if space == Space::Grid => Protocol::Hazelcast,
            Listing::KeySet => Protocol::Nifi,
            Listing::Keys | Listing::Scan => Protocol::Redis,
        };
        let conversation = async |line: &mut Line| match listing {
            Listing::KeySet if space == Space::Grid => line.grid_keys().await,
            Listing::KeySet => line.key_set().await,
            Listing::Keys => bulks_of(line.command(space, &[b"KEYS", b"*"]).await?),
            Listing::Scan => line.scan(space).await,
        };
        // It takes a round trip for each partition, so its length is no sign of a pause.
        let longest_wait = self.longest_wait;
        let listed = self.converse(protocol, conversation).await?;
        self.longest_wait = longest_wait;
        let names = listed
            .iter()
            .map(|name| String::from_utf8_lossy(name).into_owned());
        let names = names.filter(|name| !name.starts_with(LOCKED_KEY));
        let listed = names.clone().count();
        let names: BTreeSet<_> = names.collect();
        self.tell(format_args!(
            "lists {space:?} by {listing:?} since {asked:.4?}: {names:?}"
        ));

        let mut history = self.world.history();
        let known = history
            .keys()
            .filter(|key| key.space == space)
            .flat_map(names_of);
        let problem = match names.is_subset(&known.collect()) {
            false => Some("a key that nobody named"),
            true if listing != Listing::Scan && names.len() < listed => Some("a key twice"),
            true => None,
        };
        if let Some(problem) = problem {
            let detail = format!("{listing:?} of {space:?} gave {problem}");
            self.world
                .journal()
                .violate(Invariant::Linearizable.broken(detail));
        }
        for key in witnesses.iter().filter(|key| key.space == space) {
            let ticket = history.ask(Some(key), Request::Exists, asked);
            history.answer(
                ticket,
                Answer::Flag(names.contains(&names_of(key)[0])),
                now(),
            );
        }
        Ok(names)
    }

    /// `DBSIZE`.
    pub async fn size(&mut self, space: Space) -> Result<usize, Answer> {
        let conversation = async |line: &mut Line| match line.command(space, &[b"DBSIZE"]).await? {
            Reply::Number(size @ 0..) => Ok(size as usize),
            other => Err(other.into_trouble("DBSIZE")),
        };
        let size = self.converse(Protocol::Redis, conversation).await?;
        self.tell(format_args!("counts {size} keys in {space:?}"));
        let history = self.world.history();
        let known = history
            .keys()
            .filter(|key| key.space == space)
            .flat_map(names_of);
        if size > known.count() {
            let detail = format!("{space:?} has {size} keys, which is more than were named");
            self.world
                .journal()
                .violate(Invariant::Linearizable.broken(detail));
        }
        Ok(size)
    }

    /// `FLUSHDB` of `Space::Cache`.
    pub async fn clear_cache(&mut self) -> Answer {
        self.tell("clears the cache");
        let ticket = self.world.history().ask(None, Request::Clear, now());
        let conversation =
            async |line: &mut Line| match line.command(Space::Cache, &[b"FLUSHDB"]).await? {
                Reply::Status(_) => Ok(Answer::Done),
                other => Err(other.into_trouble("FLUSHDB")),
            };
        let (Ok(answer) | Err(answer)) = self.converse(Protocol::Redis, conversation).await;
        self.tell(format_args!("is told of the clearing {answer:?}"));
        self.world.history().answer(ticket, answer.clone(), now());
        answer
    }
}

impl Line {
    async fn scan(&mut self, space: Space) -> Result<Vec<Vec<u8>>, Trouble> {
        let (mut cursor, mut names) = (b"0".to_vec(), Vec::new());
        loop {
            let page = match self
                .command(space, &[b"SCAN", &cursor, b"COUNT", b"30"])
                .await?
            {
                Reply::Array(page) => <[Reply; 2]>::try_from(page),
                other => return Err(other.into_trouble("SCAN")),
            };
            let Ok([Reply::Bulk(next), keys]) = page else {
                return Err(Trouble::mismatch(format!("{page:?} answered SCAN")));
            };
            names.extend(bulks_of(keys)?);
            if next == b"0" {
                return Ok(names);
            }
            cursor = next;
        }
    }
}

pub fn bulks_of(reply: Reply) -> Result<Vec<Vec<u8>>, Trouble> {
    let Reply::Array(items) = reply else {
        return Err(reply.into_trouble("a request for a list"));
    };
    let bulks = items.into_iter().map(|item| match item {
        Reply::Bulk(bytes) => Ok(bytes),
        other => Err(other.into_trouble("a request for a list")),
    });
    bulks.collect()
}
