//! Letting any member serve any key. The ops of one partition go to its primary as a *call*.
//!
//! A call whose answer is lost is sent again, to whoever leads by then. It applies once, because
//! its writes left a [`receipt`] in the same partition and the same batch. A late twin does
//! nothing: it names an epoch, and comes by a link, and only the latest of each is served.

mod body;
mod calls;
pub mod receipt;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use body::{decode_ops, decode_outcomes, encode_outcomes, maps_of};
pub use calls::{Answer, Calls, Outlet};

use crate::cluster::{Epoch, Incarnation, LinkNumber, MemberId};
use crate::event;
use crate::names::MapName;

/// Names a call for as long as it is sent and sent again.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Ticket {
    pub partition: u16,
    /// Of the caller. With `serial`, it orders all calls that a member ever makes.
    pub incarnation: Incarnation,
    pub serial: u64,
    /// Where its receipt goes, if it writes. The slot's next call releases that receipt.
    pub slot: Option<u32>,
    /// An earlier try may have been carried out.
    pub is_resend: bool,
}

/// A call, as its primary holds it.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub caller: MemberId,
    /// Absent if the caller has itself become the primary.
    pub link: Option<LinkNumber>,
    pub ticket: Ticket,
    pub epoch: Epoch,
}

/// From the caller.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// A frame of ops follows. They name maps by the caller's numbers.
    Call {
        number: u64,
        ticket: Ticket,
        epoch: Epoch,
        maps: Vec<(u16, MapName)>,
    },
    /// Ends one watch of a key.
    Release(MapName, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Asks for a map's events, with or without values, or for no more of them.
    Listen {
        number: u64,
        map: (u16, MapName),
        in_values: Option<bool>,
    },
    Ping,
}

/// From the primary, in any order.
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// A frame of this many bytes follows, with the outcomes of the first ops or of all.
    Served {
        number: u64,
        bytes: u64,
    },
    /// This try did nothing.
    NotServed(u64),
    /// It was carried out, and nobody can yet say whether that will last.
    Unsettled(u64),
    Listening(u64),
    Event(Relayed),
    Pong,
}

/// An [event](crate::event::Event) on the wire.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    /// By the caller's number.
    pub map: u16,
    pub partition: u16,
    pub kind: event::Kind,
    pub key: Option<ByteBuf>,
    pub old: Option<ByteBuf>,
    pub new: Option<ByteBuf>,
}
