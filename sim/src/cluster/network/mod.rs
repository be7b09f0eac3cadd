//! The wires between machines.
//!
//! madsim makes the connections, but their bytes travel here. Its own streams never fill, never
//! split a write, and announce a death even through a cut link.

mod flow;
mod socket;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;

use self::flow::Flow;
pub use self::socket::Socket;
use super::time::{millis, now};
use crate::{Random, Tally};

/// The machine that all clients run on. Members are numbered from zero.
pub const CLIENTS: usize = 99;
/// The ports below this are the ones that madsim gives to a machine that dials.
const LISTENING_PORT_MIN: u16 = 4096;
const RETRY_MILLIS_MAX: u64 = 250;

/// A machine moves to the next subnet whenever its address changes.
pub fn ip_of(machine: usize, subnet: u8) -> IpAddr {
    [10, 0, subnet, 1 + machine as u8].into()
}

pub fn machine_of(address: SocketAddr) -> usize {
    match address.ip() {
        IpAddr::V4(ip) => usize::from(ip.octets()[3] - 1),
        IpAddr::V6(_) => unreachable!("every machine has an address from ip_of"),
    }
}

/// How the network treats bytes when no link is cut.
#[derive(Debug, Clone)]
pub struct Weather {
    pub latency_micros: Range<u64>,
    /// One write in this many is lost, and holds up its connection until it is sent again.
    pub loss_odds: Option<usize>,
    /// One write in this many is cut at any byte, and its first part arrives alone.
    pub split_odds: Option<usize>,
    /// How much one direction of a connection holds before its writer must wait.
    pub buffer_bytes: usize,
}

impl Default for Weather {
    fn default() -> Self {
        Self {
            latency_micros: 100..1500,
            loss_odds: None,
            split_odds: None,
            buffer_bytes: 256 << 10,
        }
    }
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

struct State {
    random: Random,
    weather: Weather,
    /// Since when nothing has passed from one machine to another.
    cuts: BTreeMap<(usize, usize), Duration>,
    /// Machines without power. They do not even refuse what is sent to them.
    dark: BTreeSet<usize>,
    /// Machines whose next write is the last of its connection, after some of its bytes.
    doomed: BTreeSet<usize>,
    /// Each is taken out once both of its ends are closed.
    connections: BTreeMap<u64, Connection>,
    next_connection: u64,
    /// By the addresses of the dialler and the listener.
    unaccepted: BTreeMap<(SocketAddr, SocketAddr), VecDeque<u64>>,
    tally: Tally,
    /// By machine.
    sent_bytes: BTreeMap<usize, u64>,
}

/// The dialler's end comes first.
struct Connection {
    machines: [usize; 2],
    ends: [End; 2],
    /// What each end has sent.
    flows: [Flow; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Open,
    Closed,
    /// It lost power, so it said no goodbye.
    Vanished,
}

impl Network {
    pub fn new(seed: u64, weather: Weather) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Random::new(seed),
            weather,
            cuts: BTreeMap::new(),
            dark: BTreeSet::new(),
            doomed: BTreeSet::new(),
            connections: BTreeMap::new(),
            next_connection: 0,
            unaccepted: BTreeMap::new(),
            tally: Tally::default(),
            sent_bytes: BTreeMap::new(),
        })))
    }

    /// Takes over a stream that was just dialled or accepted.
    pub fn adopt(&self, stream: TcpStream) -> Socket {
        let (local, peer) = (stream.local_addr(), stream.peer_addr());
        let (local, peer) = (local.expect("it is bound"), peer.expect("it is connected"));
        if local.port() >= LISTENING_PORT_MIN {
            return self.accept(peer, local).holding(stream);
        }
        let mut state = self.0.lock();
        let number = state.next_connection;
        state.next_connection += 1;
        let connection = Connection {
            machines: [local, peer].map(machine_of),
            ends: [End::Open; 2],
            flows: Default::default(),
        };
        state.connections.insert(number, connection);
        let waiting = state.unaccepted.entry((local, peer)).or_default();
        waiting.push_back(number);
        Socket::new(self.clone(), Some(number), 0).holding(stream)
    }

    /// The listener's end of a connection.
    pub fn accept(&self, dialler: SocketAddr, local: SocketAddr) -> Socket {
        let mut state = self.0.lock();
        let waiting = state.unaccepted.get_mut(&(dialler, local));
        let number = waiting.and_then(VecDeque::pop_front);
        Socket::new(self.clone(), number, 1)
    }

    pub fn set_weather(&self, weather: Weather) {
        let mut state = self.0.lock();
        state.weather = weather;
        state.doomed.clear();
    }

    pub fn cut(&self, from: usize, to: usize) {
        self.0.lock().cuts.entry((from, to)).or_insert_with(now);
    }

    /// What was held up arrives once each connection's sender tries again.
    pub fn mend(&self, from: usize, to: usize) {
        self.mend_within(from, to, RETRY_MILLIS_MAX);
    }

    pub fn mend_within(&self, from: usize, to: usize, retry_millis_max: u64) {
        let state = &mut *self.0.lock();
        let Some(since) = state.cuts.remove(&(from, to)) else {
            return;
        };
        for connection in state.connections.values_mut() {
            for side in 0..2 {
                if connection.route(side) == (from, to) {
                    let retry = now() + millis(state.random.within(0..retry_millis_max));
                    connection.flows[side].release(since, retry);
                }
            }
        }
        state.reset_unheard();
    }

    pub fn reset(&self, one: usize, other: usize) {
        for connection in self.0.lock().connections.values_mut() {
            if [[one, other], [other, one]].contains(&connection.machines) {
                connection.flows.iter_mut().for_each(Flow::reset);
            }
        }
    }

    pub fn reset_during_next_write(&self, machine: usize) {
        self.0.lock().doomed.insert(machine);
    }

    /// The process has died, and the system closes its connections.
    pub fn close_all(&self, machine: usize) {
        self.end_all(machine, |_| End::Closed);
    }

    /// Peers are left with half-open connections. Clients are spared, for lack of keep-alives.
    pub fn go_dark(&self, machine: usize) {
        self.0.lock().dark.insert(machine);
        self.end_all(machine, |other| match other {
            CLIENTS => End::Closed,
            _ => End::Vanished,
        });
    }

    pub fn light_up(&self, machine: usize) {
        let state = &mut *self.0.lock();
        state.dark.remove(&machine);
        state.reset_unheard();
    }

    /// How many connections with other members a member has not closed.
    pub fn open_to_peers(&self, member: usize) -> usize {
        let state = self.0.lock();
        let among_members = state.connections.values();
        let among_members = among_members.filter(|it| !it.machines.contains(&CLIENTS));
        let ends = among_members.flat_map(|it| it.machines.into_iter().zip(it.ends));
        ends.filter(|&end| end == (member, End::Open)).count()
    }

    pub fn sent_bytes(&self, machine: usize) -> u64 {
        self.0.lock().sent_bytes.get(&machine).map_or(0, |it| *it)
    }

    pub fn tally(&self) -> Tally {
        self.0.lock().tally.clone()
    }

    fn end_all(&self, machine: usize, end_facing: impl Fn(usize) -> End) {
        let state = &mut *self.0.lock();
        let is_elsewhere = |listener| machine_of(listener) != machine;
        state.unaccepted.retain(|&(_, at), _| is_elsewhere(at));
        state.connections.retain(|_, connection| {
            for side in 0..2 {
                if connection.machines[side] == machine {
                    connection.end(side, end_facing(connection.machines[1 - side]));
                }
            }
            connection.ends.contains(&End::Open)
        });
    }
}

impl State {
    fn reset_unheard(&mut self) {
        for connection in self.connections.values_mut() {
            for side in 0..2 {
                connection.reset_if_unheard(side, self.cuts.keys(), &self.dark);
            }
        }
    }
}

impl Connection {
    fn route(&self, side: usize) -> (usize, usize) {
        (self.machines[side], self.machines[1 - side])
    }

    fn end(&mut self, side: usize, how: End) {
        if self.ends[side] != End::Open {
            return;
        }
        self.ends[side] = how;
        if how == End::Closed {
            self.flows[side].finish();
            self.flows[1 - side].wake_writer();
        }
    }

    /// A machine answers with a reset when bytes reach it for a connection that it does not have.
    /// What that end sent before it closed can still be read.
    fn reset_if_unheard<'a>(
        &mut self,
        side: usize,
        mut cuts: impl Iterator<Item = &'a (usize, usize)>,
        dark: &BTreeSet<usize>,
    ) {
        let (from, to) = self.route(side);
        if self.ends[1 - side] != End::Open
            && !self.flows[side].is_empty()
            && !dark.contains(&to)
            && !cuts.any(|&cut| cut == (from, to) || cut == (to, from))
        {
            self.flows[side].reset();
            self.flows[1 - side].finish();
        }
    }
}
