//! A member's start: peers vouch for its directory, then it votes, then its start is committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join;
use larder_engine::planted;
use tokio::time::sleep;

use super::addresses::{own_address, refuse_twin};
use super::control::Line;
use super::proposal::{PATIENTLY, propose};
use super::raft::Raft;
use super::shared::Shared;
use super::state::Mark;
use super::{ClusterError, Command, Loss, Role, Seat};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub async fn enter(shared: &Arc<Shared>, loss: Loss) -> Result<(), ClusterError> {
    // A call that was cancelled may have come this far.
    let starting = shared.raft.get_or_try_init(|| async {
        let (answers, ()) = try_join(refuse_twin(shared), be_vouched_for(shared)).await?;
        let last = Some(shared.seat().address);
        _ = shared.address.set(own_address(shared, &answers, last));
        shared.ledger.state().mark.incarnation.0 += 1;
        shared.save().await?;
        Raft::start(shared).await
    });
    starting.await?;
    let member = shared.founded().me;
    let seat = Seat {
        incarnation: shared.ledger.saved_mark().incarnation,
        life: shared.life,
        ..shared.own_seat(shared.address.get().expect("it was set with Raft"))?
    };
    let role = shared.seat().role;
    if (role == Role::Witness) != shared.options.is_witness {
        tracing::warn!(%role, "keeping the role that the cluster has for this member");
    }
    while shared.seat().life != seat.life {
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

/// Stops the member for good if the cluster has forgotten it, or knows of a later state of it than
/// its own.
pub async fn check_standing(shared: &Shared) -> Result<(), ClusterError> {
    let (seat, lines) = (shared.seat(), shared.lines());
    let remembered = lines.values().filter_map(|it| *it.remembered.lock());
    let furthest = remembered.fold(Mark::of(&seat), Mark::max);
    let is_known = !shared.has_unread_objects.load(Relaxed);
    let own = {
        let state = shared.ledger.state();
        state.mark.with(state.object_promises)
    };
    let is_outrun = shared.raft.initialized()
        && seat.incarnation == own.incarnation
        && seat.life != shared.life;
    if (is_known && furthest > own || is_outrun) && !planted!(TrustOldDirectory) {
        tracing::debug!(?own, ?furthest, "found the directory to be an old copy");
        shared.ledger.state().behind = true;
    }
    let standing = shared.ledger.state().check_standing(&shared.path);
    if standing.is_err() {
        // The next start might ask only peers that do not know.
        shared.save().await?;
    }
    standing
}

/// A majority of the voters must answer, and every peer is tried: the one that knows may be the
/// slowest. An answer brings any newer table, so these are the voters that the peers know of.
async fn be_vouched_for(shared: &Shared) -> Result<(), ClusterError> {
    let me = shared.founded().me;
    loop {
        let (contacts, table, lines) = (shared.contacts(), shared.table(), shared.lines());
        let is_tried =
            |(&peer, line): (_, &Arc<Line>)| contacts.hears(peer) || line.trouble.lock().is_some();
        // The only voter is a majority, and yet no judge of its own directory.
        let could_judge = |(id, seat): (_, &Seat)| {
            seat.has_entered() && lines.get(id).is_some_and(|it| !it.is_wiped.load(Relaxed))
        };
        let has_peers = table.members.iter().any(could_judge);
        let is_confirmed = contacts.reach(me) > 1 || !has_peers || planted!(VouchForOneself);
        let all_tried = lines.iter().all(is_tried);
        check_standing(shared).await?;
        if all_tried && is_confirmed && contacts.hears_majority() {
            return Ok(());
        }
        let whom = match contacts.hears_majority() {
            true => "another member",
            false => "a majority",
        };
        let missing = shared.troubles(|peer| !contacts.hears(peer));
        shared.wait_for(Some(format!(
            "{whom}, to confirm that this directory is current: {missing}"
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
        let missing = shared.troubles(|peer| stranded.in_sync.contains(&peer));
        shared.wait_for(Some(format!("a copy of the data it has lost: {missing}")));
        sleep(POLL_INTERVAL).await;
    }
}
