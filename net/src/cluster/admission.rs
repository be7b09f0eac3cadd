//! Letting members in, and an operator's changes to their roles.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::hello::{greet, out_of_turn};
use super::message::{Errand, Refusal, Welcome};
use super::proposal::{BRIEFLY, PATIENTLY, propose};
use super::shared::Shared;
use super::state::Applied;
use super::{Charter, ClusterError, Command, MemberId, Role, Seat};

/// For the table that a peer has shown us to arrive through Raft as well.
const APPLY_PAUSE: Duration = Duration::from_millis(20);

/// The newcomer's side. A member that has a seat already, as a founder or because it crashed
/// before saving the answer, is given that one.
pub async fn apply(shared: &Shared, host: &str, seat: Seat) -> io::Result<(Charter, Applied)> {
    let uid = seat.uid;
    match greet(shared, host, Errand::Join(seat)).await? {
        (Welcome::Admitted(charter, applied), ..)
            if charter.name == shared.options.name
                && applied.is_sound(&charter)
                && applied.table.member_with(uid).is_some() =>
        {
            Ok((charter, applied))
        }
        _ => Err(out_of_turn()),
    }
}

/// The host's side. The newcomer starts from the host's applied table, which is committed.
pub async fn admit(shared: &Arc<Shared>, seat: &Seat) -> Result<Welcome, Refusal> {
    let Some(founded) = shared.founded.get() else {
        shared.on_asked_to_grow.notify_one();
        return Err(Refusal::Unfounded);
    };
    let busy = || shared.waiting_for().map_or(Refusal::Busy, Refusal::Waiting);
    if shared.table().member_with(seat.uid).is_none() {
        // Of admissions that name one id, all but the first would commit in vain.
        let _turn = shared.admitting.try_lock().map_err(|_| busy())?;
        let (table, contacts) = (shared.table(), shared.contacts());
        // Its first start would push that one out.
        let mut seats = table.members.iter();
        if seats.any(|(&id, it)| it.address == seat.address && contacts.hears(id)) {
            return Err(Refusal::AddressInUse);
        }
        if !table.has_room() {
            return Err(Refusal::Full);
        }
        let (member, seat) = (table.next_member, seat.clone());
        propose(shared, Command::Admit { member, seat }, BRIEFLY).await;
        sleep(APPLY_PAUSE).await;
    }
    let applied = shared.ledger.state().applied.clone();
    if applied.table.member_with(seat.uid).is_none() {
        return Err(busy());
    }
    Ok(Welcome::Admitted(founded.charter.clone(), applied))
}

pub async fn set_role(
    shared: &Arc<Shared>,
    member: MemberId,
    to: Role,
) -> Result<(), ClusterError> {
    let setting = async {
        // The table here may be old, until something has been committed.
        let mut command = Command::Edit(Vec::new());
        loop {
            if !propose(shared, command.clone(), PATIENTLY).await {
                continue;
            }
            let table = shared.table();
            let seat = match (table.members.get(&member), &command) {
                (Some(seat), _) if seat.role != to => seat,
                (Some(_), _) | (None, Command::SetRole { .. }) => return Ok(()),
                (None, _) => return Err(ClusterError::NoSuchMember(member)),
            };
            let (from, address) = (seat.role, seat.address.clone());
            if table.is_last_holder(member) {
                return Err(ClusterError::LastDataMember { address });
            }
            if to == Role::Leaving && table.depends_on(member) && !shared.contacts().hears(member) {
                return Err(ClusterError::SilentLastCopy { address });
            }
            command = Command::SetRole { member, from, to };
        }
    };
    let late = |_| ClusterError::NoMajority;
    timeout(PATIENTLY, setting).await.map_err(late)?
}
