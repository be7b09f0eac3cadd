//! How a fresh member comes to belong to a cluster, and never founds a second.
//!
//! It asks every address for its standing, round after round, and joins any cluster of its name.
//! Failing that, two equal rounds in which the whole list is fresh prove that all were fresh at one
//! moment. One round does not: between two of its answers, the others might found a cluster and one
//! of them be wiped.

use std::sync::Arc;
use std::time::Duration;

use larder_engine::planted;
use tokio::time::sleep;

use super::addresses::{Answer, ask_around, own_address};
use super::charter::Terms;
use super::message::Standing;
use super::shared::Shared;
use super::state::Applied;
use super::{Charter, ClusterError, Role, Seat, admission};

pub const ROUND_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq)]
enum Verdict {
    /// Any of these can let it in.
    Join(Vec<String>),
    AllFresh(Vec<Seat>),
    Wait(String),
}

pub async fn found_or_join(shared: &Arc<Shared>) -> Result<(), ClusterError> {
    let (uid, terms) = (shared.ledger.state().uid, Terms::of(&shared.options));
    let mut last_round = None;
    let mut round = 0_usize;
    loop {
        round = round.wrapping_add(1);
        let answers = ask_around(shared, &[]).await;
        let reason = match (judge(uid, &terms, &answers), last_round.take()) {
            (Verdict::AllFresh(seats), Some(last)) if seats == last => {
                let (charter, table) = Charter::found(&shared.options.name, &terms, seats);
                return shared
                    .bind(charter, table.into(), "founded a cluster")
                    .await;
            }
            (Verdict::AllFresh(seats), _) => {
                last_round = Some(seats);
                continue;
            }
            (Verdict::Join(hosts), _) => {
                let host = &hosts[round % hosts.len()];
                let seat = shared.own_seat(&own_address(shared, &answers, None))?;
                match admission::apply(shared, host, seat).await {
                    Ok((charter, applied)) => {
                        return shared.bind(charter, applied, "joined a cluster").await;
                    }
                    Err(error) => format!("admission by {host} ({error})"),
                }
            }
            (Verdict::Wait(reason), _) => reason,
        };
        shared.wait_for(Some(reason));
        sleep(ROUND_INTERVAL).await;
    }
}

/// Makes a lone member a cluster of one, once somebody wants to join it.
pub async fn found_when_asked(shared: &Arc<Shared>, seed: u64) -> Result<(), ClusterError> {
    shared.on_asked_to_grow.notified().await;
    let seat = Seat {
        role: Role::Data,
        ..shared.own_seat(&own_address(shared, &[], None))?
    };
    let options = &shared.options;
    let (charter, table) = Charter::found(&options.name, &Terms::of(options), vec![seat]);
    let (charter, applied) = (Charter { seed, ..charter }, Applied::from(table));
    shared.bind(charter, applied, "founded a cluster").await
}

fn judge(own_uid: u128, terms: &Terms, answers: &[Answer]) -> Verdict {
    let (mut seats, mut reasons) = (Vec::<Seat>::new(), Vec::new());
    let (mut bound, mut alone) = (Vec::new(), None);
    for Answer {
        address, standing, ..
    } in answers
    {
        let reason = match standing {
            Ok(Standing::Bound { cluster, .. }) => {
                bound.push((cluster, address));
                continue;
            }
            Ok(Standing::Alone) => {
                alone.get_or_insert(address);
                continue;
            }
            _ if !terms.addresses.contains(address) => continue,
            Ok(Standing::Binding) => "it is saving its charter".into(),
            Ok(Standing::Recovering { .. }) => "it is recovering its cluster".into(),
            Ok(Standing::Fresh { terms: theirs, .. }) if theirs != terms => {
                format!("it was given {theirs}, but this member {terms}")
            }
            Ok(Standing::Fresh { seat, .. }) if seats.iter().any(|it| it.uid == seat.uid) => {
                "it is the same member as another in the list, or a copy of it".into()
            }
            Ok(Standing::Fresh { seat, .. }) => {
                let address = address.clone();
                seats.push(Seat {
                    address,
                    client_addresses: Default::default(),
                    ..seat.clone()
                });
                continue;
            }
            Err(_) if planted!(FoundWithoutAll) => continue,
            Err(error) => error.clone(),
        };
        reasons.push(format!("{address} ({reason})"));
    }
    if let Some(&(first, _)) = bound.first() {
        let hosts = bound.into_iter().filter(|&(cluster, _)| cluster == first);
        return Verdict::Join(hosts.map(|(_, address)| address.clone()).collect());
    }
    let reason = if let Some(address) = alone {
        return Verdict::Join(vec![address.clone()]);
    } else if terms.addresses.is_empty() {
        "discovery has found none".into()
    } else if !reasons.is_empty() {
        reasons.join(", ")
    } else if seats.iter().all(|it| it.uid != own_uid) {
        "none of the addresses in the list is this member's".into()
    } else if seats.iter().all(|it| it.role != Role::Data) {
        "all in the list are witnesses".into()
    } else if !seats.iter().all(Seat::is_sound) {
        "the names of one's host and zone are too long".into()
    } else {
        return Verdict::AllFresh(seats);
    };
    Verdict::Wait(format!("a member to join, or every founder: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{ClusterOptions, MemberId};

    const LIST: [&str; 3] = ["a:1", "b:1", "c:1"];

    fn terms(members: &[&str]) -> Result<Terms, ClusterError> {
        let options = ClusterOptions::new(members.iter().map(|it| it.to_string()).collect());
        Ok(Terms::of(&options.tidied()?))
    }

    fn fresh(uid: u128) -> Result<Standing, String> {
        Ok(Standing::Fresh {
            seat: Seat {
                uid,
                ..Seat::default()
            },
            terms: terms(&LIST).unwrap(),
        })
    }

    /// Member 7's verdict. A fourth answer is from an address that was discovered.
    fn judged<const N: usize>(standings: [Result<Standing, String>; N]) -> Verdict {
        let answer = |(address, standing): (&str, _)| Answer {
            address: address.into(),
            is_own: false,
            standing,
        };
        let addresses = LIST.into_iter().chain(["d:1"]);
        let answers: Vec<_> = addresses.zip(standings).map(answer).collect();
        judge(7, &terms(&LIST).unwrap(), &answers)
    }

    #[test]
    fn a_list_is_a_set_of_addresses() {
        let untidy = terms(&["C:1", " a:1", "b:1 "]);
        assert_eq!(untidy.unwrap(), terms(&LIST).unwrap());
        for bad in [&["a:1", "A:1"][..], &["a"], &[":1"], &["a:0"], &["a:x"]] {
            assert!(terms(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_discovered_member_is_no_founder() {
        let verdict = judged([7, 8, 9, 10].map(fresh));
        assert!(matches!(verdict, Verdict::AllFresh(seats) if seats.len() == 3));
    }

    #[test]
    fn a_cluster_is_joined_in_preference_to_a_lone_member_or_a_founding() {
        let (cluster, member) = (1, MemberId(0));
        let bound = Ok(Standing::Bound { cluster, member });
        let verdict = judged([fresh(7), Ok(Standing::Alone), bound.clone()]);
        assert_eq!(verdict, Verdict::Join(vec!["c:1".into()]));
        let verdict = judged([fresh(7), fresh(8), fresh(9), bound]);
        assert_eq!(verdict, Verdict::Join(vec!["d:1".into()]));
    }

    #[test]
    fn a_founder_waits_for_a_list_of_distinct_members_that_includes_it() {
        for (answers, reason) in [
            ([fresh(7), fresh(8), Err("down".into())], "c:1 (down)"),
            ([7, 8, 8].map(fresh), "c:1 (it is the same member"),
            ([4, 5, 6].map(fresh), "none of the addresses"),
        ] {
            let verdict = judged(answers);
            assert!(
                matches!(&verdict, Verdict::Wait(it) if it.contains(reason)),
                "{verdict:?}"
            );
        }
    }
}
