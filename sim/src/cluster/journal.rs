//! All that happens in a run, in order: what the members log, and what the simulator does to them.
//! It gives the timeline, the trace, the tally, and the events that checkers and scripts wait for.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use madsim::task::NodeId;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Level, Metadata, Subscriber};

use super::safety::Safety;
use super::time::now;
use super::violation::Violation;

#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    prints: bool,
    violated: Notify,
}

#[derive(Default)]
struct State {
    members: BTreeMap<NodeId, usize>,
    trace: DefaultHasher,
    latest: Duration,
    tally: BTreeMap<String, u64>,
    violations: Vec<Violation>,
    safety: Safety,
    waiters: Vec<Waiter>,
}

struct Waiter {
    wants: Box<dyn FnMut(&Event) -> bool + Send>,
    sender: oneshot::Sender<Event>,
}

/// Something that a member logged.
#[derive(Debug, Clone)]
pub struct Event {
    pub member: usize,
    pub level: Level,
    pub message: String,
    /// Each as ` name=value`.
    fields: String,
}

impl Journal {
    pub fn new(prints: bool) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::default(),
            prints,
            violated: Notify::new(),
        }))
    }

    pub fn introduce(&self, node: NodeId, member: usize) {
        let mut state = self.0.state.lock();
        state.members.insert(node, member);
        state.safety.introduce_member();
    }

    /// Adds a line to the timeline.
    pub fn tell(&self, who: impl fmt::Display, what: impl fmt::Display) {
        self.add_line(&mut self.0.state.lock(), who, what);
    }

    pub fn count(&self, what: &str) {
        self.0.state.lock().count(what);
    }

    pub fn violate(&self, violation: Violation) {
        self.add_violation(&mut self.0.state.lock(), violation);
    }

    /// Tells the checks that are made at every step of something that members do not log.
    pub fn show(&self, see: impl FnOnce(&mut Safety) -> Result<(), Violation>) {
        let state = &mut self.0.state.lock();
        if let Err(violation) = see(&mut state.safety) {
            self.add_violation(state, violation);
        }
    }

    pub fn see_crash(&self, member: usize) {
        self.0.state.lock().safety.see_crash(member);
    }

    pub fn latest_leader(&self) -> Option<usize> {
        self.0.state.lock().safety.latest_leader()
    }

    pub async fn violated(&self) {
        self.0.violated.notified().await;
    }

    /// The first event from this call on that is wanted.
    pub fn event<F: FnMut(&Event) -> bool + Send + 'static>(
        &self,
        wants: F,
    ) -> impl Future<Output = Event> + use<F> {
        let (sender, receiver) = oneshot::channel();
        let wants = Box::new(wants);
        self.0.state.lock().waiters.push(Waiter { wants, sender });
        async { receiver.await.expect("the journal outlives the run") }
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.0.state.lock().violations.clone()
    }

    pub fn tally(&self) -> BTreeMap<String, u64> {
        self.0.state.lock().tally.clone()
    }

    /// A hash of the timeline, and the time of its last line.
    pub fn trace(&self) -> (u64, Duration) {
        let state = self.0.state.lock();
        (state.trace.finish(), state.latest)
    }

    fn add_violation(&self, state: &mut State, violation: Violation) {
        self.add_line(state, "checker", &violation);
        state.violations.push(violation);
        self.0.violated.notify_one();
    }

    fn add_line(&self, state: &mut State, who: impl fmt::Display, what: impl fmt::Display) {
        state.latest = now();
        state.latest.hash(&mut state.trace);
        write!(Hashing(&mut state.trace), "{who}{what}").expect("hashing cannot fail");
        if self.0.prints {
            let (seconds, who) = (state.latest.as_secs_f64(), who.to_string());
            println!("{seconds:9.4}  {who:<9} {what}");
        }
    }
}

impl State {
    fn count(&mut self, what: &str) {
        match self.tally.get_mut(what) {
            Some(count) => *count += 1,
            None => _ = self.tally.insert(what.into(), 1),
        }
    }
}

impl Event {
    /// What was logged for a field, up to the first space.
    pub fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self.fields.split(' ');
        fields.find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    /// The number in a field, whatever type it is wrapped in.
    pub fn number(&self, name: &str) -> Option<u64> {
        let digits = self
            .field(name)?
            .trim_matches(|it: char| !it.is_ascii_digit());
        digits.parse().ok()
    }

    /// The message up to its cause or remedy, which may vary.
    fn headline(&self) -> &str {
        let end = self.message.find([':', ';']);
        &self.message[..end.unwrap_or(self.message.len())]
    }
}

impl Visit for Event {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let written = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
        written.expect("a string takes anything");
    }
}

/// Spans are left out: madsim makes one for each task, and enters it for each poll.
impl Subscriber for Journal {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("larder")
    }

    fn event(&self, logged: &tracing::Event<'_>) {
        let node = madsim::plugin::node();
        let Some(&member) = self.0.state.lock().members.get(&node) else {
            return;
        };
        let mut event = Event {
            member,
            level: *logged.metadata().level(),
            message: String::with_capacity(64),
            fields: String::with_capacity(64),
        };
        logged.record(&mut event);

        let state = &mut *self.0.state.lock();
        let what = format_args!("{}{}", event.message, event.fields);
        self.add_line(state, format_args!("member {member}"), what);
        state.count(event.headline());
        if let Err(violation) = state.safety.see_event(&event) {
            self.add_violation(state, violation);
        }
        let is_done = |waiter: &mut Waiter| waiter.sender.is_closed() || (waiter.wants)(&event);
        for waiter in state.waiters.extract_if(.., is_done) {
            let _ = waiter.sender.send(event.clone());
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

struct Hashing<'a>(&'a mut DefaultHasher);

impl Write for Hashing<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
