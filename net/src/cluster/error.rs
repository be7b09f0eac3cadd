//! Why a member cannot take part in its cluster.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::MemberId;

#[derive(Debug, Clone, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot be part of a cluster: {0}")]
    Options(String),
    #[error(
        "{path} belongs to the cluster {theirs:?}, not to {given:?}; give that name, or another \
         directory"
    )]
    OtherName {
        path: PathBuf,
        theirs: String,
        given: String,
    },
    #[error(
        "{path} holds data but no `cluster` file, as a lone member's directory does; \
         start it alone and let the others join it, or give an empty directory"
    )]
    LoneData { path: PathBuf },
    #[error(
        "the member in {path} has been removed from its cluster; to join again, start it on an \
         empty directory"
    )]
    Forgotten { path: PathBuf },
    #[error("the cluster has no member {0}")]
    NoSuchMember(MemberId),
    #[error("{address} is the only data member, so its copies have nowhere to go; add one first")]
    LastDataMember { address: String },
    #[error(
        "{address} is silent, and some partitions have no other copy in sync; bring it back first"
    )]
    SilentLastCopy { address: String },
    #[error(
        "no majority of the voters answered in time, so the change may or may not be made; see \
         the status, and try again"
    )]
    NoMajority,
    #[error("cannot recover the cluster: {0}")]
    Recovery(String),
    #[error(
        "{path} is an old copy: the cluster has seen this member in a later state, so it may \
         have forgotten writes and votes; put the newest directory back, or empty it to join as a new member"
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
    #[error(
        "the `cluster.objects.*` files in {path} are missing or old, so this member may have \
         forgotten its votes; put the newest back, or empty the directory to join as a new member"
    )]
    ObjectsLost { path: PathBuf },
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
