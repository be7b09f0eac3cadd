//! Who votes in Raft, and who only listens.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{MEMBERS_MAX, MemberId};

pub(super) const VOTERS_MAX: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pub voters: BTreeSet<MemberId>,
    /// The voters before a change that is under way. Until it ends, a quorum takes a majority of
    /// each set.
    pub outgoing: Option<BTreeSet<MemberId>>,
    /// Everyone who is sent the log, voters included.
    pub listeners: BTreeSet<MemberId>,
}

impl Roster {
    /// The first few vote, until the planner chooses better.
    pub(super) fn new(listeners: BTreeSet<MemberId>) -> Self {
        let voters = listeners.iter().take(voters_among(listeners.len()));
        Self {
            voters: voters.copied().collect(),
            outgoing: None,
            listeners,
        }
    }

    pub(crate) fn of_voters(voters: BTreeSet<MemberId>) -> Self {
        Self {
            listeners: voters.clone(),
            voters,
            outgoing: None,
        }
    }

    pub fn has_voter(&self, member: MemberId) -> bool {
        self.sets().any(|set| set.contains(&member))
    }

    pub fn is_quorum(&self, agrees: impl Fn(MemberId) -> bool) -> bool {
        self.sets().all(|set| is_majority(set, &agrees))
    }

    /// The next roster on the way to one with these voters and members.
    pub(crate) fn step_towards(
        &self,
        voters: BTreeSet<MemberId>,
        members: impl Iterator<Item = MemberId>,
    ) -> Self {
        let (voters, outgoing) = match self.outgoing.is_none() && voters != self.voters {
            true => (voters, Some(self.voters.clone())),
            false => (self.voters.clone(), None),
        };
        let voting = voters.iter().chain(outgoing.iter().flatten()).copied();
        Self {
            listeners: members.chain(voting).collect(),
            voters,
            outgoing,
        }
    }

    /// The older set first.
    pub(crate) fn sets(&self) -> impl Iterator<Item = &BTreeSet<MemberId>> {
        self.outgoing.iter().chain([&self.voters])
    }

    pub(super) fn is_sound(&self) -> bool {
        self.listeners.len() <= MEMBERS_MAX + 2 * VOTERS_MAX
            && (self.sets())
                .all(|set| (1..=VOTERS_MAX).contains(&set.len()) && set.is_subset(&self.listeners))
    }
}

/// An even number of voters outlives no more deaths than one fewer, and has more who may die.
pub(super) fn voters_among(members: usize) -> usize {
    (members.clamp(1, VOTERS_MAX) - 1) / 2 * 2 + 1
}

pub(crate) fn is_majority(set: &BTreeSet<MemberId>, agrees: impl Fn(MemberId) -> bool) -> bool {
    2 * set.iter().filter(|&&member| agrees(member)).count() > set.len()
}
