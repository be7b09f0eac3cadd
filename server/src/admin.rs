//! The admin port, which answers from the first moment.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use larder_net::Member;
use larder_net::cluster::Cluster;
use tokio::net::TcpListener;

use crate::status::{Phase, Report};

/// What a start has got so far.
#[derive(Default)]
pub struct Progress {
    pub cluster: OnceLock<Cluster>,
    /// Set once the clients' ports are open.
    pub member: OnceLock<Member>,
}

pub async fn listen(listener: TcpListener, progress: Arc<Progress>) {
    let routes = Router::new()
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .with_state(progress);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the admin port has stopped");
    }
}

async fn readiness(State(progress): State<Arc<Progress>>) -> impl IntoResponse {
    let report = progress.report();
    let code = match report.state {
        Phase::Ready => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (code, report.headline() + "\n")
}

async fn status(State(progress): State<Arc<Progress>>) -> impl IntoResponse {
    let json = serde_json::to_vec(&progress.report()).expect("every key is text");
    ([(CONTENT_TYPE, "application/json")], json)
}

impl Progress {
    fn report(&self) -> Report {
        let (cluster, member) = (self.cluster.get(), self.member.get());
        let status = cluster.map(Cluster::status);
        let is_waiting = status.as_ref().is_some_and(|it| it.waiting.is_some());
        let state = match member {
            None if is_waiting => Phase::Waiting,
            None => Phase::Starting,
            Some(member) if !member.is_serving() => Phase::Stopping,
            Some(_) if cluster.is_some_and(|it| it.contacts().is_cut_off()) => Phase::CutOff,
            Some(_) => Phase::Ready,
        };
        Report {
            state,
            entries: member.map(|member| member.usage().entries),
            repaired_entries: member.map(Member::repaired_entries),
            table_version: member.and(cluster).map(|cluster| cluster.table().version),
            cluster: status,
        }
    }
}
