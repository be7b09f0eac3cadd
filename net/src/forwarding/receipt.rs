//! What a primary remembers of the calls that wrote, so that a resend gets the first result.
//!
//! A receipt is an entry of a hidden map, in the call's partition. So it is logged, copied, compared
//! and undone exactly when its writes are. Its key is the caller and a slot, which the caller uses
//! again once it has its answer: there is nothing to delete, and their number is bounded.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use larder_engine::{Error, Expiry, Lifetime, Map, Store, Timestamp, Value};
use serde::{Deserialize, Serialize};

use super::{Call, decode_outcomes, encode_outcomes};
use crate::cluster::{Incarnation, LinkNumber, MemberId};
use crate::op::{Demand, Op, Outcomes, Refusal, units};

pub const MAP_NAME: &str = "larder:receipts";
/// Larger outcomes are not kept, and a resend is told that they are unknown.
const OUTCOMES_BYTES_MAX: usize = 1 << 20;

pub struct Receipts {
    map: Map,
    /// The latest of each caller.
    links: BTreeMap<MemberId, LinkNumber>,
}

#[derive(Serialize, Deserialize)]
struct Receipt<'a> {
    call: (Incarnation, u64),
    /// How many of its ops were carried out, up to the last that writes.
    ops: usize,
    #[serde(with = "serde_bytes")]
    outcomes: Option<&'a [u8]>,
}

/// What became of a call before.
pub enum Past {
    Nothing,
    Served(Outcomes),
    /// Its caller has given up on it, or the receipt is about to be mended.
    Unservable,
}

impl Receipts {
    pub fn new(map: Map) -> Self {
        let links = BTreeMap::new();
        Self { map, links }
    }

    /// Says whether the link is the caller's latest.
    pub fn note_link(&mut self, caller: MemberId, link: LinkNumber) -> bool {
        let latest = self.links.entry(caller).or_default();
        *latest = link.max(*latest);
        *latest == link
    }

    pub fn look_up(&mut self, call: &Call, ops: &[Op], store: &mut Store, now: Timestamp) -> Past {
        if call.link.is_some_and(|it| !self.note_link(call.caller, it)) {
            return Past::Unservable;
        }
        let Some(name) = name_of(call).filter(|_| !planted!(ResendWithoutReceipt)) else {
            return Past::Nothing;
        };
        let stored = read(store, self.map, call.ticket.partition, &name, now);
        let receipt = match &stored {
            Ok(None) => return Past::Nothing,
            Ok(Some(bytes)) => postcard::from_bytes::<Receipt>(bytes).ok(),
            Err(_) if store.has_new_damage() => return Past::Unservable,
            Err(_) => None,
        };
        let Some(receipt) = receipt else {
            return match call.ticket.is_resend {
                true => Past::Served(unknown(ops.len())),
                false => Past::Nothing,
            };
        };
        match receipt.call.cmp(&order_of(call)) {
            Ordering::Less => Past::Nothing,
            Ordering::Greater => Past::Unservable,
            Ordering::Equal => {
                let (partition, caller) = (call.ticket.partition, call.caller.0);
                tracing::debug!(partition, caller, "answered a resend from its receipt");
                let outcomes = receipt.outcomes.and_then(|it| decode_outcomes(it, ops));
                Past::Served(outcomes.unwrap_or_else(|| unknown(receipt.ops.min(ops.len()))))
            }
        }
    }

    /// Logs a receipt right behind the writes that it tells of.
    pub fn keep(
        &self,
        call: &Call,
        ops: &[Op],
        outcomes: &Outcomes,
        store: &mut Store,
        now: Timestamp,
    ) -> Result<(), Error> {
        // Reads after the last write can as well be made again.
        let (mut passed, mut kept) = (0, 0);
        for unit in units(&ops[..outcomes.list.len()]) {
            passed += unit.len();
            if Demand::of(unit) != Demand::Nothing {
                kept = passed;
            }
        }
        let Some(name) = name_of(call).filter(|_| kept > 0) else {
            return Ok(());
        };
        let fits = outcomes.copies_of_first(kept).len() <= OUTCOMES_BYTES_MAX;
        let encoded = fits.then(|| encode_outcomes(outcomes, kept)).flatten();
        let receipt = Receipt {
            call: order_of(call),
            ops: kept,
            outcomes: encoded
                .as_deref()
                .filter(|it| it.len() <= OUTCOMES_BYTES_MAX),
        };
        let receipt = crate::encode(&receipt);
        let (key, value) = (
            self.map.key_in(call.ticket.partition, &name),
            Value::from(&receipt[..]),
        );
        let for_ever = Lifetime::Exactly(Expiry::default());
        store.overdraw(|store| store.put(key, &value, for_ever, now).map(drop))
    }
}

fn name_of(call: &Call) -> Option<[u8; 8]> {
    let slot = call.ticket.slot?;
    Some((u64::from(call.caller.0) << 32 | u64::from(slot)).to_le_bytes())
}

fn order_of(call: &Call) -> (Incarnation, u64) {
    (call.ticket.incarnation, call.ticket.serial)
}

fn read(
    store: &mut Store,
    map: Map,
    partition: u16,
    name: &[u8],
    now: Timestamp,
) -> Result<Option<Vec<u8>>, Error> {
    let entry = store.entry(map.key_in(partition, name), now)?;
    let bytes = entry.value().map(Value::into_bytes).transpose()?;
    Ok(bytes.map(Into::into))
}

fn unknown(ops: usize) -> Outcomes {
    let mut outcomes = Outcomes::default();
    outcomes.refuse(ops, Refusal::Unknown);
    outcomes
}
