//! A member's ends of its streams and calls, for the fuzzer. Whatever a peer sends is refused, or
//! is safe to act on.

use std::sync::Arc;

use larder_engine::disk::Memory;
use larder_engine::{Geometry, Options, Store, Timestamp};

use super::MemberOptions;
use super::state::State;
use crate::cluster::{Command, Contacts, Edit, Epoch, Incarnation, LinkNumber, MemberId, Table};
use crate::forwarding::{Call, Request, decode_ops, decode_outcomes};
use crate::names::Placement;
use crate::op::Outcomes;
use crate::replication::message::{Label, Order};
use crate::replication::{Arrival, Breach};

const ME: MemberId = MemberId(0);
const PEER: MemberId = MemberId(1);

/// Takes each frame as a parcel's orders, as replies, and as a call with its ops. The member leads
/// the first partition, where the peer has a copy, and has the second to itself.
pub fn take_frames(frames: &[&[u8]]) {
    let options = MemberOptions::default();
    let mut state = member(&options);
    for frame in frames {
        state.replicate(&*options.clock, |replication, context| {
            if let Ok(orders) = Order::decode_all(frame) {
                let label = Label {
                    log_bytes: 64 * frame.len() as u64,
                    wanted_bytes: 0,
                    attachments: 0,
                };
                let arrival = Arrival {
                    label,
                    orders,
                    attachments: Vec::new(),
                };
                _ = replication.take_parcel(PEER, LinkNumber::default(), &arrival, context);
            }
            while replication.next_parcel(PEER, context.now).is_some() {}
            if let Ok(replies) = postcard::from_bytes(frame) {
                _ = replication.take_replies(PEER, replies, context);
            }
            replication.follow_store(context);
        });
        _ = take_call(&mut state, frame, &options);
    }
}

fn take_call(state: &mut State, frame: &[u8], options: &MemberOptions) -> Result<(), Breach> {
    let (Request::Call { ticket, .. }, body) = postcard::take_from_bytes(frame)? else {
        return Ok(());
    };
    let map = state.names.open(&mut state.store, "a", Placement::Spread)?;
    let ops = decode_ops(body, ticket.partition, &[(0, map)])?;
    let call = Call {
        caller: PEER,
        link: None,
        ticket,
        epoch: Epoch(1),
    };
    _ = state.attempt(&ops, &mut Outcomes::default(), None, Some(&call), options);
    decode_outcomes(frame, &ops);
    Ok(())
}

fn member(options: &MemberOptions) -> State {
    let store_options = Options {
        geometry: Geometry::new(64 << 10, 64).expect("the sizes are valid"),
        seed: Some(0),
        replicated: true,
        ..Options::default()
    };
    let disk = Arc::new(Memory::default());
    let mut store = Store::open(disk, store_options, Timestamp(0)).expect("it is new");
    while store.do_chore(Timestamp(0)).expect("memory does not fail") {}

    let mut table = Table::new(2, 3, 1);
    table.partitions[1] = Table::new(1, 1, 0).partitions.remove(0);
    let edits = [0, 1].map(|partition| (partition, 0, Edit::HandOver(ME)));
    table.apply(&Command::Edit(edits.into()));
    let mut state = State::alone(store, 3);
    let shared = state.share(ME, Arc::new(table), Contacts::default(), &*options.clock);
    shared.expect("the store has room for a map");
    state.replicate(&*options.clock, |replication, context| {
        replication.open_stream(PEER, Incarnation(0), Arc::default(), context);
        let opened = replication.open_source(PEER, LinkNumber::default(), context);
        opened.expect("it is the first link");
    });
    state
}
