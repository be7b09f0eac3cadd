//! How fresh members become one cluster, and never two.
//!
//! A founder asks every address for its standing, round after round. Two equal rounds in which all
//! are fresh prove that all were fresh at one moment. One round does not: between two of its
//! answers, the others might found a cluster and one of them be wiped.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use larder_engine::planted;
use tokio::time::sleep;

use super::charter::Terms;
use super::hello::{greet, out_of_turn};
use super::message::{Hello, Standing, Welcome};
use super::shared::Shared;
use super::{Charter, ClusterError};

const ROUND_INTERVAL: Duration = Duration::from_millis(100);

/// An address's standing, or why it gave none.
type Answer = Result<Standing, String>;

#[derive(Debug, PartialEq)]
enum Verdict {
    /// Somebody is bound to a charter that names this member.
    Named(Charter),
    AllFresh(Charter),
    /// The member at this address is bound to a charter that does not.
    Stranger(String),
    Wait(String),
}

pub async fn found(shared: &Arc<Shared>) -> Result<(), ClusterError> {
    let charter = agree(shared).await?;
    shared.check_terms(&charter)?;
    {
        let mut state = shared.ledger.state();
        state.applied.table = charter.first_table().into();
        state.charter = Some(charter.clone());
    }
    shared.save().await?;
    tracing::info!(
        cluster = format_args!("{:032x}", charter.id),
        members = charter.founders.len(),
        "founded a cluster"
    );
    shared.wait_for(None);
    shared.take_seat(charter);
    Ok(())
}

async fn agree(shared: &Shared) -> Result<Charter, ClusterError> {
    let (uid, terms) = (shared.ledger.state().uid, &shared.terms);
    let mut last_round = None;
    loop {
        let asking = terms.addresses.iter().map(|address| ask(shared, address));
        match judge(uid, terms, &join_all(asking).await) {
            Verdict::Named(charter) => return Ok(charter),
            Verdict::AllFresh(charter) if last_round.as_ref() == Some(&charter) => {
                return Ok(charter);
            }
            Verdict::AllFresh(charter) => last_round = Some(charter),
            Verdict::Stranger(peer) => {
                let path = shared.path.clone();
                return Err(ClusterError::Stranger { path, peer });
            }
            Verdict::Wait(reasons) => {
                last_round = None;
                shared.wait_for(Some(format!("every founder: {reasons}")));
                sleep(ROUND_INTERVAL).await;
            }
        }
    }
}

async fn ask(shared: &Shared, address: &str) -> Answer {
    match greet(shared, address, Hello::Inquiry).await {
        Ok((Welcome::Standing(Standing::Bound(charter)), ..)) if !charter.is_sound() => {
            Err(out_of_turn().to_string())
        }
        Ok((Welcome::Standing(standing), ..)) => Ok(standing),
        Ok(_) => Err(out_of_turn().to_string()),
        Err(error) => Err(error.to_string()),
    }
}

/// `answers` are in the order of the addresses.
fn judge(own_uid: u128, terms: &Terms, answers: &[Answer]) -> Verdict {
    let (mut uids, mut reasons, mut bound_elsewhere) = (Vec::new(), Vec::new(), None);
    for (address, answer) in terms.addresses.iter().zip(answers) {
        match answer {
            Ok(Standing::Bound(charter)) if charter.member_with(own_uid).is_some() => {
                return Verdict::Named(charter.clone());
            }
            Ok(Standing::Bound(_)) => bound_elsewhere = Some(address),
            Ok(Standing::Fresh { terms: theirs, .. }) if theirs != terms => reasons.push(format!(
                "{address} (it was given {theirs}, but this member {terms})"
            )),
            Ok(Standing::Fresh { uid, .. }) if uids.contains(uid) => reasons.push(format!(
                "{address} (it is the same member as another in the list, or a copy of it)"
            )),
            Ok(Standing::Fresh { uid, .. }) => uids.push(*uid),
            Err(_) if planted!(FoundWithoutAll) => uids.push(uids.len() as u128),
            Err(error) => reasons.push(format!("{address} ({error})")),
        }
    }
    if let Some(address) = bound_elsewhere {
        Verdict::Stranger(address.clone())
    } else if !reasons.is_empty() {
        Verdict::Wait(reasons.join(", "))
    } else if !uids.contains(&own_uid) {
        Verdict::Wait("none of the addresses in the list is this member's".into())
    } else {
        Verdict::AllFresh(Charter::new(terms, &uids))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(members: &[&str]) -> Result<Terms, ClusterError> {
        Terms::new(
            &members.iter().map(|it| it.to_string()).collect::<Vec<_>>(),
            271,
            2,
        )
    }

    fn three() -> Terms {
        terms(&["a:1", "b:1", "c:1"]).unwrap()
    }

    fn fresh(uid: u128) -> Answer {
        Ok(Standing::Fresh {
            uid,
            terms: three(),
        })
    }

    #[test]
    fn a_list_is_a_set_of_addresses() {
        assert_eq!(terms(&["C:1", " a:1", "b:1 "]).unwrap(), three());
        for bad in [
            &["a:1", "A:1"][..],
            &["a"],
            &[":1"],
            &["a:0"],
            &["a:x"],
            &[""],
        ] {
            assert!(terms(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn all_founders_compute_one_charter() {
        let charter = Charter::new(&three(), &[7, 8, 9]);
        for own_uid in 7..=9 {
            let verdict = judge(own_uid, &three(), &[7, 8, 9].map(fresh));
            assert_eq!(verdict, Verdict::AllFresh(charter.clone()));
        }
        assert_ne!(Charter::new(&three(), &[7, 8, 6]).id, charter.id);
    }

    #[test]
    fn a_charter_binds_those_it_names_and_turns_away_the_rest() {
        let charter = Charter::new(&three(), &[7, 8, 9]);
        let answers = |uid| {
            [
                fresh(uid),
                Ok(Standing::Bound(charter.clone())),
                Err("down".into()),
            ]
        };
        assert_eq!(
            judge(7, &three(), &answers(7)),
            Verdict::Named(charter.clone())
        );
        assert_eq!(
            judge(6, &three(), &answers(6)),
            Verdict::Stranger("b:1".into())
        );
    }

    #[test]
    fn a_founder_waits_for_a_list_of_distinct_members_that_includes_it() {
        for (answers, reason) in [
            ([fresh(7), fresh(8), Err("down".into())], "c:1 (down)"),
            ([7, 8, 8].map(fresh), "c:1 (it is the same member"),
            ([4, 5, 6].map(fresh), "none of the addresses"),
        ] {
            let verdict = judge(7, &three(), &answers);
            assert!(
                matches!(&verdict, Verdict::Wait(it) if it.contains(reason)),
                "{verdict:?}"
            );
        }
    }
}
