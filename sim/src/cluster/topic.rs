//! What was published and what was heard: each message at most once, and in one order for all.

use std::collections::{BTreeMap, BTreeSet};

use super::request::Text;
use super::violation::{Invariant, Violation};

#[derive(Debug, Default)]
pub struct TopicHistory {
    published: BTreeSet<Text>,
    /// By subscription.
    heard: Vec<Vec<Text>>,
}

impl TopicHistory {
    pub fn publish(&mut self, message: &str) {
        self.published.insert(message.into());
    }

    /// It was certainly refused.
    pub fn retract(&mut self, message: &str) {
        self.published.remove(message);
    }

    pub fn subscribe(&mut self) -> usize {
        self.heard.push(Vec::new());
        self.heard.len() - 1
    }

    pub fn hear(&mut self, subscription: usize, message: Text) {
        self.heard[subscription].push(message);
    }

    pub fn check(&self) -> Result<(), Violation> {
        let broken = |detail| Err(Invariant::RepliesMatch.broken(detail));
        for heard in &self.heard {
            let mut places = BTreeMap::new();
            for (place, message) in heard.iter().enumerate() {
                if !self.published.contains(message) {
                    return broken(format!("{message} was heard, but refused or never sent"));
                }
                if places.insert(message, place).is_some() {
                    return broken(format!("{message} was heard twice"));
                }
            }
            let agrees =
                |other: &&Vec<Text>| other.iter().filter_map(|it| places.get(it)).is_sorted();
            if let Some(other) = self.heard.iter().find(|other| !agrees(other)) {
                return broken(format!(
                    "subscribers heard two orders: {heard:?} and {other:?}"
                ));
            }
        }
        Ok(())
    }
}
