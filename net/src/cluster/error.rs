//! Why a member cannot take part in its cluster.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot found a cluster: {0}")]
    Options(String),
    #[error(
        "{path} belongs to a cluster of {founded}, but the members given are {given}; \
         members are fixed at founding, so give the same list or none"
    )]
    OtherMembers {
        path: PathBuf,
        founded: String,
        given: String,
    },
    #[error(
        "{path} holds data but no `cluster` file, as a lone member's directory does; \
         start it alone, or found the cluster on empty directories"
    )]
    LoneData { path: PathBuf },
    #[error(
        "{peer} belongs to a cluster that was not founded with {path}; if this member's \
         directory was wiped or is not mounted, put it back: a new one cannot take its place"
    )]
    Stranger { path: PathBuf, peer: String },
    #[error(
        "{path} is an old copy: the cluster has seen this member in a later state, so it may \
         have forgotten writes and votes; put the newest directory back"
    )]
    Behind { path: PathBuf },
    #[error("this member is already running at {address}, on a copy of {path}; stop one of them")]
    Twin { path: PathBuf, address: String },
    #[error(
        "the data in {path} is lost or damaged, and some partitions have no other copy in sync; \
         put the data back, or salvage it"
    )]
    LastCopy { path: PathBuf },
    #[error(
        "neither copy in {path} is readable, so this member may have forgotten its votes and \
         cannot take part; the others go on without it if they are a majority"
    )]
    Damaged { path: PathBuf },
    #[error("{path} has format {version}, from a newer Larder; run that release")]
    Newer { path: PathBuf, version: u32 },
    #[error("cannot {action} {path}: {error}; check the disk, then start the member again")]
    Disk {
        action: &'static str,
        path: PathBuf,
        error: Arc<io::Error>,
    },
    #[error(transparent)]
    Store(Arc<larder_engine::Error>),
    #[error("Raft has stopped: {0}; start the member again")]
    Raft(String),
    #[error("the member is stopping")]
    Stopped,
}
