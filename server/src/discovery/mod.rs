//! Addresses at which members may be. Whatever is found is only asked, and may be anything.

pub mod multicast;

use std::sync::Arc;
use std::time::Duration;

use larder_net::cluster::Discover;
use tokio::net::lookup_host;
use tokio::time::sleep;

use self::multicast::Beacon;
use crate::settings::members::MemberAddress;

/// A member that finds nobody asks again at once, and must not flood the name server.
const LOOKUP_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Method {
    Dns(MemberAddress),
    Multicast,
}

pub fn method(text: &str) -> Result<Method, String> {
    let text = text.trim().to_ascii_lowercase();
    let method = match text.strip_prefix("dns:") {
        Some(name) => name.parse().ok().map(Method::Dns),
        None => (text == "multicast").then_some(Method::Multicast),
    };
    method.ok_or("give dns:NAME, dns:NAME:PORT or multicast".into())
}

/// Answers others' multicast from now on, if that is the method.
pub fn start(method: &Method, beacon: Beacon) -> anyhow::Result<Discover> {
    Ok(match method.clone() {
        Method::Dns(name) => Arc::new(move || Box::pin(look_up(name.to_string()))),
        Method::Multicast => {
            tokio::spawn(beacon.clone().answer(beacon.join_group()?));
            Arc::new(move || Box::pin(beacon.clone().seek()))
        }
    })
}

async fn look_up(name: String) -> Vec<String> {
    sleep(LOOKUP_PAUSE).await;
    let found = lookup_host(&name).await;
    let found = found.inspect_err(|error| tracing::debug!(name, %error, "cannot resolve a name"));
    Vec::from_iter(found.into_iter().flatten().map(|it| it.to_string()))
}

impl Method {
    /// For a member that has found nobody.
    pub fn advice(&self) -> String {
        let instead = match self {
            Self::Dns(name) => format!("check that {name} resolves to the members, ready or not"),
            Self::Multicast => "multicast crosses no router, and few cloud or container networks \
                                carry it, so try --discover dns:NAME"
                .into(),
        };
        format!(
            "start the first member of a new cluster with --found. If members are running, check \
             --cluster-name; {instead}; or give --members the address of one"
        )
    }
}
