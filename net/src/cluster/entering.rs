//! A member's start: peers vouch for its directory, then it votes, then its start is committed.

use std::sync::Arc;
use std::time::Duration;

use larder_engine::planted;
use tokio::time::sleep;

use super::hello::greet_member;
use super::message::Welcome;
use super::proposal::{PATIENTLY, propose};
use super::raft::Raft;
use super::shared::Shared;
use super::state::Mark;
use super::{ClusterError, Command, Loss, Seat};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub async fn enter(shared: &Arc<Shared>, loss: Loss) -> Result<(), ClusterError> {
    // A call that was cancelled may have come this far.
    let starting = shared.raft.get_or_try_init(|| async {
        refuse_twin(shared).await?;
        be_vouched_for(shared).await?;
        shared.ledger.state().mark.incarnation.0 += 1;
        shared.save().await?;
        Raft::start(shared).await
    });
    starting.await?;
    let member = shared.founded().me;
    let seat = Seat {
        incarnation: shared.ledger.saved_mark().incarnation,
        life: shared.life,
    };
    while shared.table().members[&member] != seat {
        if loss == Loss::Everything && !others_can_refill(shared).await? {
            continue;
        }
        let seat = seat.clone();
        if !propose(shared, Command::Start { member, seat, loss }, PATIENTLY).await {
            shared.wait_for_leader();
        }
    }
    _ = shared.entered.set(seat.incarnation);
    shared.wait_for(None);
    tracing::info!(%member, incarnation = seat.incarnation.0, ?loss, "entered the cluster");
    Ok(())
}

/// Stops the member for good if the cluster knows of a later state of it than its own.
pub async fn refuse_old_directory(shared: &Shared) -> Result<(), ClusterError> {
    let founded = shared.founded();
    let seat = shared.table().members[&founded.me].clone();
    let seated = Mark {
        incarnation: seat.incarnation,
        promises: 0,
    };
    let remembered = founded.lines.iter().filter_map(|it| *it.remembered.lock());
    let furthest = remembered.fold(seated, Mark::max);
    let (own, is_known_old) = {
        let state = shared.ledger.state();
        (state.mark, state.behind)
    };
    let is_outrun = shared.raft.initialized()
        && seat.incarnation == own.incarnation
        && seat.life != shared.life;
    if furthest <= own && !is_outrun && !is_known_old || planted!(TrustOldDirectory) {
        return Ok(());
    }
    tracing::debug!(?own, ?furthest, "found the directory to be an old copy");
    // The next start might ask only peers that do not know.
    shared.ledger.state().behind = true;
    shared.save().await?;
    let path = shared.path.clone();
    Err(ClusterError::Behind { path })
}

/// A copy of a running member's directory looks new to every peer, and would vote in its name.
async fn refuse_twin(shared: &Shared) -> Result<(), ClusterError> {
    let founded = shared.founded();
    match greet_member(shared, founded.me, None).await {
        Ok((Welcome::Control { life, .. }, ..)) if life != shared.life => Err(ClusterError::Twin {
            path: shared.path.clone(),
            address: founded.charter.address(founded.me).into(),
        }),
        _ => Ok(()),
    }
}

/// A majority must answer, and every peer is tried: the one that knows may be the slowest.
async fn be_vouched_for(shared: &Shared) -> Result<(), ClusterError> {
    let founded = shared.founded();
    loop {
        let has_answered = |&peer: &_| founded.line(peer).remembered.lock().is_some();
        let answers = founded.peers().filter(has_answered).count();
        let all_tried = (founded.peers())
            .all(|peer| has_answered(&peer) || founded.line(peer).trouble.lock().is_some());
        refuse_old_directory(shared).await?;
        if all_tried && answers + 1 >= shared.contacts().majority() {
            return Ok(());
        }
        let missing = founded.troubles(|peer| !has_answered(&peer));
        shared.wait_for(Some(format!(
            "a majority, to confirm that this directory is current: {missing}"
        )));
        sleep(POLL_INTERVAL).await;
    }
}

/// Whether a member that has lost its data may leave the in-sync sets. While the other copies are
/// away it stays in them, so that putting its data back is still a remedy.
async fn others_can_refill(shared: &Arc<Shared>) -> Result<bool, ClusterError> {
    // An empty command brings the table up to date.
    if !propose(shared, Command::Edit(Vec::new()), PATIENTLY).await {
        shared.wait_for_leader();
        return Ok(false);
    }
    let founded = shared.founded();
    loop {
        let (table, contacts) = (shared.table(), shared.contacts());
        if table.depends_on(founded.me) {
            let path = shared.path.clone();
            return Err(ClusterError::LastCopy { path });
        }
        let is_other_heard = |&copy: &_| copy != founded.me && contacts.hears(copy);
        let stranded = (table.partitions.iter())
            .find(|it| it.in_sync.contains(&founded.me) && !it.in_sync.iter().any(is_other_heard));
        let Some(stranded) = stranded else {
            return Ok(true);
        };
        let missing = founded.troubles(|peer| stranded.in_sync.contains(&peer));
        shared.wait_for(Some(format!("a copy of the data it has lost: {missing}")));
        sleep(POLL_INTERVAL).await;
    }
}
