//! The cluster on real sockets and the real tokio, which a simulation replaces.

#![cfg(not(madsim))]

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use larder_engine::disk::Memory;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::{Cluster, ClusterOptions, Loss, MemberId};

async fn until_led(cluster: &Cluster, may_lead: impl Fn(MemberId) -> bool) {
    let mut table = cluster.table();
    while !(table.partitions.iter()).all(|it| it.primary.is_some_and(&may_lead)) {
        table = cluster.table_after(table.version).await;
    }
}

#[tokio::test]
async fn three_members_found_a_cluster_and_outlive_its_leader() {
    let binding = (0..3).map(|_| TcpListener::bind("127.0.0.1:0"));
    let listeners = try_join_all(binding).await.unwrap();
    let address = |it: &TcpListener| it.local_addr().unwrap().to_string();
    let options = ClusterOptions::new(listeners.iter().map(address).collect());
    let start = |it| Cluster::start(Arc::new(Memory::default()), it, options.clone()).unwrap();
    let mut members: Vec<_> = listeners.into_iter().map(start).collect();
    let story = async {
        let entering = members.iter().map(|it| it.enter(Loss::Nothing));
        try_join_all(entering).await.unwrap();
        until_led(&members[0], |_| true).await;
        let leader = members[0].shared.leader().unwrap();
        let position = members.iter().position(|it| it.me() == leader).unwrap();
        members.remove(position).stop().await;
        until_led(&members[0], |primary| primary != leader).await;
    };
    timeout(Duration::from_secs(30), story).await.unwrap();
}
