//! The admin port.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use larder_net::Member;
use tokio::net::TcpListener;

/// Empty while the store is being opened.
pub type MemberSlot = Arc<OnceLock<Member>>;

pub async fn listen(listener: TcpListener, member: MemberSlot) {
    let routes = Router::new()
        .route("/readyz", get(readiness))
        .with_state(member);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the admin port has stopped");
    }
}

async fn readiness(State(member): State<MemberSlot>) -> (StatusCode, &'static str) {
    match member.get().map(Member::is_serving) {
        Some(true) => (StatusCode::OK, "ready\n"),
        Some(false) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    }
}
