//! The admin port, which answers from the first moment.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_TYPE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use larder_net::Member;
use larder_net::cluster::{Cluster, MemberId, Role};
use larder_net::cp::{Call, Objects, SessionId};
use tokio::net::TcpListener;

use crate::status::{Phase, Report};

/// A browser adds such a header only with the server's leave, which this one never gives.
pub const COMMAND_HEADER: &str = "larder-command";

type Refusal = (StatusCode, String);

/// What a start has got so far.
#[derive(Default)]
pub struct Progress {
    pub cluster: OnceLock<Cluster>,
    /// Set once the clients' ports are open.
    pub member: OnceLock<Member>,
    /// Set while it still serves, to hand over.
    pub is_stopping: AtomicBool,
    pub is_removed: AtomicBool,
}

pub async fn listen(listener: TcpListener, progress: Arc<Progress>) {
    let routes = Router::new()
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .route("/members/{id}/{role}", post(set_role))
        .route("/objects", get(objects))
        .route("/sessions/{id}/end", post(end_session))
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

async fn set_role(
    State(progress): State<Arc<Progress>>,
    Path((id, role)): Path<(u16, Role)>,
    headers: HeaderMap,
) -> Result<(), Refusal> {
    check_sender(&headers)?;
    let cluster = progress.member.get().and(progress.joined_cluster());
    let cluster = cluster.ok_or_else(|| {
        let problem = "the member that was asked is not serving in a cluster; ask another";
        (StatusCode::SERVICE_UNAVAILABLE, problem.into())
    })?;
    let set = cluster.set_role(MemberId(id), role).await;
    set.map_err(|error| (StatusCode::CONFLICT, error.to_string()))
}

async fn objects(
    State(progress): State<Arc<Progress>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    check_sender(&headers)?;
    let survey = progress.objects()?.survey().await.map_err(unavailable)?;
    let json = serde_json::to_vec(&survey).expect("every key is text");
    Ok(([(CONTENT_TYPE, "application/json")], json))
}

async fn end_session(
    State(progress): State<Arc<Progress>>,
    Path(id): Path<i64>,
    headers: HeaderMap,
) -> Result<(), Refusal> {
    check_sender(&headers)?;
    let closed = progress.objects()?.call(Call::CloseSession(SessionId(id)));
    let absent = format!("there is no session {id}; see `larder objects`");
    let was_open = closed.await.map_err(unavailable)?.flag();
    was_open
        .then_some(())
        .ok_or((StatusCode::NOT_FOUND, absent))
}

fn unavailable(reason: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, reason.to_string())
}

fn check_sender(headers: &HeaderMap) -> Result<(), Refusal> {
    let rule = format!("send a {COMMAND_HEADER} header, to an IP address, and not from a page");
    is_from_a_command(headers)
        .then_some(())
        .ok_or((StatusCode::FORBIDDEN, rule))
}

/// A page can point its own site's name at this host, and then needs nobody's leave for a header.
fn is_from_a_command(headers: &HeaderMap) -> bool {
    let host = (headers.get(HOST)).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let is_direct = host.is_some_and(|it| {
        it.host() == "localhost" || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    });
    is_direct && headers.contains_key(COMMAND_HEADER) && !headers.contains_key(ORIGIN)
}

impl Progress {
    fn objects(&self) -> Result<&Objects, Refusal> {
        let objects = self.member.get().map(Member::objects);
        objects.ok_or_else(|| unavailable("the member that was asked is not serving; ask another"))
    }

    /// A lone member that others may join has a `Cluster` too, which is not founded.
    fn joined_cluster(&self) -> Option<&Cluster> {
        let is_alone = |it: &Cluster| self.member.get().is_some() && it.status().cluster.is_none();
        self.cluster.get().filter(|it| !is_alone(it))
    }

    fn report(&self) -> Report {
        let (cluster, member) = (self.joined_cluster(), self.member.get());
        let status = cluster.map(Cluster::status);
        let is_waiting = status.as_ref().is_some_and(|it| it.waiting.is_some());
        let state = match member {
            None if is_waiting => Phase::Waiting,
            None => Phase::Starting,
            Some(_) if self.is_removed.load(Ordering::Relaxed) => Phase::Removed,
            Some(_) if self.is_stopping.load(Ordering::Relaxed) => Phase::Stopping,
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
