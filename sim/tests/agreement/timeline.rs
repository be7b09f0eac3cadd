//! Prints the members' events, and checks Raft's promises as they happen.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;

use madsim::task::NodeId;
use madsim::time::TimeHandle;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Each message, and how often it came.
static COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
/// Claims that may never be contradicted, by subject.
static CLAIMS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

struct Timeline;

pub fn start() {
    let targets = Targets::new().with_target("larder_net", LevelFilter::DEBUG);
    let subscriber = tracing_subscriber::registry().with(Timeline).with(targets);
    tracing::subscriber::set_global_default(subscriber).unwrap();
}

pub fn count(message: &str) -> usize {
    COUNTS.lock().unwrap().get(message).copied().unwrap_or(0)
}

/// For a story that founds one cluster after another.
pub fn forget_claims() {
    CLAIMS.lock().unwrap().clear();
}

/// For a machine that is given another disk.
pub fn forget_votes(node: NodeId) {
    let prefix = format!("node {node}'s");
    (CLAIMS.lock().unwrap()).retain(|subject, _| !subject.starts_with(&prefix));
}

impl<S: Subscriber> Layer<S> for Timeline {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = BTreeMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}"));
        });
        let message = fields.remove("message").unwrap();
        let (time, node) = (TimeHandle::current().elapsed(), madsim::plugin::node());
        println!("{time:9.3?} node {node}: {message} {fields:?}");
        let claim = match message.as_str() {
            "became Raft leader" => Some((format!("term {}", fields["term"]), node.to_string())),
            "applied an entry" => Some((
                format!("entry {}", fields["index"]),
                format!("{} {}", fields["term"], fields["hash"]),
            )),
            "saved a vote" | "recalled a vote" => Some((
                format!(
                    "node {node}'s vote in term {}, won: {}",
                    fields["term"], fields["committed"]
                ),
                fields["candidate"].clone(),
            )),
            _ => None,
        };
        if let Some((subject, claim)) = claim {
            let earlier = CLAIMS
                .lock()
                .unwrap()
                .insert(subject.clone(), claim.clone());
            assert!(earlier.is_none_or(|it| it == claim), "{subject} changed");
        }
        *COUNTS.lock().unwrap().entry(message).or_default() += 1;
    }
}
