//! What the group's leader does: it makes the rounds, keeps the time, and chooses the voters.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::time::{sleep, timeout};

use super::lingering::{LINGER_MAX, Lingering};
use super::round::Round;
use super::running::{Running, TICK};
use crate::cluster::{
    Cluster, Command, Contacts, ELECTION_TIME_MAX, MemberId, Payload, Roster, Table, is_majority,
};
use crate::encode;

/// While anything can run out, time is logged this often, so that an election loses little of it.
const TIME_LOG_INTERVAL: Duration = Duration::from_secs(1);
/// The leader looks at the clock twice as often. In a longer step it was paused or without a
/// majority, and no client could keep its session alive.
const STEP_MAX: Duration = Duration::from_millis(500);
/// For how many ticks another voter must reach more members before it is given the lead.
const OUTREACHED_TICKS: u32 = 10;
const HURRIED_TICK: Duration = Duration::from_millis(10);

impl Running {
    pub async fn keep_leading(self: Arc<Self>) {
        loop {
            self.while_leading(|term| self.make_rounds(term)).await;
            self.inbox.lock().clear();
        }
    }

    /// Keeps the roster in step with the table's.
    pub async fn keep_shaping(self: Arc<Self>, cluster: Cluster) {
        if cluster.charter().await.is_ok() {
            loop {
                self.while_leading(|term| self.shape(&cluster, term)).await;
            }
        }
    }

    /// Whether the others would have to pause if this member stopped, and need not.
    pub fn is_needed(&self, cluster: &Cluster) -> bool {
        let (me, contacts) = (self.replica.me, cluster.contacts());
        let is_left = |it| it != me && contacts.hears(it);
        let roster = self.replica.state().applied.roster.clone();
        cluster.table().roster.is_quorum(is_left)
            && !self.replica.links.is_muted.load(Relaxed)
            && (self.replica.leader().is_none_or(|(it, _)| it == me) || !roster.is_quorum(is_left))
    }

    /// Waits for a term of this member's, and runs `work` until that ends.
    async fn while_leading<F: Future<Output = ()>>(&self, work: impl FnOnce(u64) -> F) {
        let mut leadership = self.replica.leadership.subscribe();
        let term = loop {
            match self.replica.own_term() {
                Some(term) => break term,
                None => _ = leadership.changed().await,
            }
        };
        let ending = async {
            while self.replica.own_term() == Some(term) {
                _ = leadership.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = ending => {}
            () = work(term) => {}
        }
    }

    /// One round at a time, so that whatever arrives during one shares the next one's sync.
    async fn make_rounds(&self, term: u64) {
        let (replica, clock) = (&self.replica, &self.replica.shared.clock);
        let (mut looked_at, mut elapsed) = (clock.steady(), Duration::ZERO);
        let mut lingering = Lingering::default();
        loop {
            while replica.saver.is_far_behind() {
                sleep(HURRIED_TICK).await;
            }
            self.linger(&mut lingering).await;
            let now = clock.steady();
            elapsed += now.saturating_sub(looked_at).min(STEP_MAX);
            looked_at = now;
            let due = replica.state().machine.time_to_deadline();
            let left = due.map(|it| it.min(TIME_LOG_INTERVAL).saturating_sub(elapsed));
            let batches = std::mem::take(&mut *self.inbox.lock());
            if batches.is_empty() && left != Some(Duration::ZERO) {
                let wanted = replica.round_wanted.notified();
                match left {
                    Some(left) => _ = timeout(left.min(STEP_MAX / 2), wanted).await,
                    None => wanted.await,
                }
                continue;
            }
            lingering.note_round(batches.keys().copied());
            let round = Round {
                term,
                elapsed: std::mem::take(&mut elapsed),
                date_micros: replica.shared.date_micros(),
                batches: batches.into_values().collect(),
            };
            let calls = Payload::Calls(Arc::new(ByteBuf::from(encode(&round))));
            if self.group.write(calls).await.is_none() {
                sleep(HURRIED_TICK).await;
            }
        }
    }

    async fn linger(&self, lingering: &mut Lingering) {
        let is_short = || {
            let inbox = self.inbox.lock();
            !inbox.is_empty() && lingering.misses(|member| inbox.contains_key(member))
        };
        if is_short() {
            let waiting = async {
                while is_short() {
                    self.replica.round_wanted.notified().await;
                }
            };
            let all_came = timeout(LINGER_MAX, waiting).await.is_ok();
            lingering.note_wait(all_came);
        }
    }

    async fn shape(&self, cluster: &Cluster, term: u64) {
        let (me, shared) = (self.replica.me, &self.replica.shared);
        let mut outreached_ticks = 0;
        loop {
            let settled = {
                let state = self.replica.state();
                let is_settled =
                    state.applied.through.term == term && state.pending_roster().is_none();
                is_settled.then(|| state.applied.clone())
            };
            if let Some(applied) = settled {
                let (table, contacts, roster) =
                    (cluster.table(), cluster.contacts(), applied.roster);
                let next = self.next_roster(&roster, &table);
                if next != roster {
                    let has_new_voters = next.outgoing.is_some();
                    if !has_new_voters || reserve(cluster, &table, term, &next).await {
                        self.group.change_roster(applied.roster_entry, &next).await;
                        if self.replica.state().applied.roster == next {
                            continue;
                        }
                    }
                } else if !table.objects.rests_on(&roster.voters) {
                    reserve(cluster, &table, term, &roster).await;
                } else if let Some(heir) = self.heir(&roster, &contacts) {
                    outreached_ticks = match contacts.reach(heir) > contacts.reach(me) {
                        true => outreached_ticks + 1,
                        false => 0,
                    };
                    if shared.resigns.is_cancelled()
                        || !roster.has_voter(me)
                        || self.replica.saver.is_far_behind()
                        || outreached_ticks >= OUTREACHED_TICKS
                    {
                        tracing::info!(%heir, "passing on the lead of the locks and counters");
                        self.group.pass_leadership(heir).await;
                        sleep(ELECTION_TIME_MAX).await;
                    }
                }
            }
            match shared.resigns.is_cancelled() {
                true => sleep(HURRIED_TICK).await,
                false => _ = timeout(TICK, shared.resigns.cancelled()).await,
            }
        }
    }

    /// Newcomers listen first. A change of voters that cannot commit would stop every call.
    fn next_roster(&self, roster: &Roster, table: &Table) -> Roster {
        let keeps_up = |it| it == self.replica.me || self.replica.links.is_responsive(it);
        let voters = match is_majority(&table.roster.voters, keeps_up) {
            true => &table.roster.voters,
            false => &roster.voters,
        };
        // This member's table may be older than the last leader's.
        let listening = roster
            .listeners
            .iter()
            .filter(|&&it| !table.has_forgotten(it));
        roster.step_towards(
            voters.clone(),
            table.members.keys().chain(listening).copied(),
        )
    }

    fn heir(&self, roster: &Roster, contacts: &Contacts) -> Option<MemberId> {
        let voters = roster.voters.iter().copied();
        let able = voters.filter(|&it| self.replica.links.is_responsive(it));
        (able.filter(|&it| !contacts.is_stopping(it))).max_by_key(|&it| contacts.reach(it))
    }
}

/// Whether the table now keeps its voters from being forgotten, and nothing proposed earlier can undo it.
async fn reserve(cluster: &Cluster, table: &Table, term: u64, roster: &Roster) -> bool {
    let voters: BTreeSet<_> = roster.sets().flatten().copied().collect();
    let version = table.objects.version;
    let command = Command::ReserveVoters {
        version,
        term,
        voters: voters.clone(),
        is_settled: roster.outgoing.is_none(),
    };
    cluster.propose(command).await;
    let record = &cluster.table().objects;
    (record.version, record.term) == (version.wrapping_add(1), term)
        && (&record.voters, record.is_settled) == (&voters, roster.outgoing.is_none())
}
