//! Finding out where other members are, and where this one is.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::founding::ROUND_INTERVAL;
use super::hello::{greet, out_of_turn};
use super::message::{Errand, Standing, Welcome};
use super::seat::{is_address, tidy};
use super::shared::Shared;
use super::state::State;
use super::{ClusterError, ClusterOptions, MEMBERS_MAX};

const DISCOVERY_TIME_MAX: Duration = Duration::from_secs(5);
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const LOOK_TIME_MIN: Duration = Duration::from_secs(3);

pub struct Answer {
    pub address: String,
    /// This very process answered.
    pub is_own: bool,
    /// Or why it gave none.
    pub standing: Result<Standing, String>,
}

/// Asks the listed members, then `others`, then whoever is discovered.
pub async fn ask_around(shared: &Shared, others: &[String]) -> Vec<Answer> {
    let mut found = Vec::new();
    if let Some(discover) = &shared.options.discover {
        let discovered = timeout(DISCOVERY_TIME_MAX, discover()).await;
        found.extend(discovered.iter().flatten().map(|it| tidy(it)));
        found.retain(|it| is_address(it));
        found.sort();
        found.truncate(4 * MEMBERS_MAX);
    }
    ask(shared, &[others, &found].concat()).await
}

/// Whether a few seconds of asking find a member of this cluster name that is past being fresh.
/// Nothing is written, and those who are asked are not changed.
pub async fn finds_members(options: ClusterOptions) -> bool {
    let (nowhere, (arrivals, _)) = ((Ipv4Addr::UNSPECIFIED, 0).into(), mpsc::channel(1));
    let asker = Shared::new(
        options,
        false,
        nowhere,
        PathBuf::new(),
        State::fresh(),
        arrivals,
    );
    let is_member = |it: &Answer| !matches!(it.standing, Err(_) | Ok(Standing::Fresh { .. }));
    let deadline = asker.options.clock.steady() + LOOK_TIME_MIN;
    while asker.options.clock.steady() < deadline {
        if ask_around(&asker, &[]).await.iter().any(is_member) {
            return true;
        }
        sleep(ROUND_INTERVAL).await;
    }
    false
}

/// Asks at the listed addresses and its last. A copy of a running member's directory looks new to every
/// peer, and would vote in its name.
pub async fn refuse_twin(shared: &Shared) -> Result<Vec<Answer>, ClusterError> {
    let founded = shared.founded();
    let answers = ask(shared, &[shared.seat().address]).await;
    let own_standing = Ok(Standing::Bound {
        cluster: founded.charter.id,
        member: founded.me,
    });
    match (answers.iter()).find(|it| it.standing == own_standing && !it.is_own) {
        Some(twin) => Err(ClusterError::Twin {
            path: shared.path.clone(),
            address: twin.address.clone(),
        }),
        None => Ok(answers),
    }
}

/// The address that this member was given; else a listed one, or its `last`, that reaches it; else
/// the one that it listens at, or that a peer has seen it at.
pub fn own_address(shared: &Shared, answers: &[Answer], last: Option<String>) -> String {
    let is_known = |it: &String| shared.options.members.contains(it) || last.as_ref() == Some(it);
    let reaching = answers.iter().find(|it| it.is_own && is_known(&it.address));
    (shared.options.advertise.clone())
        .or_else(|| reaching.map(|it| it.address.clone()))
        .or_else(|| shared.bound_address())
        .or_else(|| shared.seen_at.lock().clone())
        .or(last)
        .unwrap_or_default()
}

/// While no majority is heard, looks for members that are not where the table says.
pub async fn keep_searching(shared: Arc<Shared>) {
    let founded = shared.founded();
    loop {
        let contacts = shared.contacts();
        if !contacts.hears_majority() || shared.entered.get().is_none() {
            for answer in ask_around(&shared, &[]).await {
                if let Ok(Standing::Bound { cluster, member }) = answer.standing
                    && cluster == founded.charter.id
                {
                    shared.hint(member, answer.address);
                }
            }
        }
        sleep(SEARCH_INTERVAL).await;
    }
}

async fn ask(shared: &Shared, others: &[String]) -> Vec<Answer> {
    let mut addresses = Vec::new();
    for address in shared.options.members.iter().chain(others) {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    join_all(addresses.into_iter().map(|it| inquire(shared, it))).await
}

async fn inquire(shared: &Shared, address: &str) -> Answer {
    let (is_own, standing) = match greet(shared, address, Errand::Inquiry).await {
        Ok((Welcome::Standing { life, standing }, ..)) => (life == shared.life, Ok(standing)),
        Ok(_) => (false, Err(out_of_turn().to_string())),
        Err(error) => (false, Err(error.to_string())),
    };
    Answer {
        address: address.into(),
        is_own,
        standing,
    }
}
