//! What is not served, and what to use instead. Each fails at once.

use super::catalog::{MAP_SERVICE, TOPIC_SERVICE};
use super::fault::{Code, Fault};
use super::wire::Call;

const ON_THE_CLIENT: &str = "do the work in the client";
const COMPARE_AND_SET: &str = "use lock, get, set and unlock, or replace with the old value";

/// A structure's name, the numbers of its services, its name in proxies, and an alternative.
const STRUCTURES: [(&str, &[u8], &str, &str); 20] = [
    (
        "MultiMap",
        &[0x02],
        "hz:impl:multiMapService",
        "keep a collection as the value of an IMap",
    ),
    (
        "IQueue",
        &[0x03],
        "hz:impl:queueService",
        "use an ITopic, or an IMap with key locks",
    ),
    (
        "IList",
        &[0x05],
        "hz:impl:listService",
        "keep the list as the value of an IMap",
    ),
    (
        "ISet",
        &[0x06],
        "hz:impl:setService",
        "use the keys of an IMap",
    ),
    (
        "an executor",
        &[0x08],
        "hz:impl:executorService",
        ON_THE_CLIENT,
    ),
    (
        "a durable executor",
        &[0x18],
        "hz:impl:durableExecutorService",
        ON_THE_CLIENT,
    ),
    (
        "a scheduled executor",
        &[0x1A],
        "hz:impl:scheduledExecutorService",
        ON_THE_CLIENT,
    ),
    (
        "ReplicatedMap",
        &[0x0D],
        "hz:impl:replicatedMapService",
        "use an IMap with a near cache",
    ),
    (
        "a transactional structure",
        &[0x0E, 0x0F, 0x10, 0x11, 0x12, 0x14],
        "hz:impl:xaService",
        "use key locks",
    ),
    (
        "JCache",
        &[0x13],
        "hz:impl:cacheService",
        "use an IMap, or Spring's HazelcastCacheManager",
    ),
    (
        "a continuous query cache",
        &[0x16],
        "",
        "use an entry listener with a predicate",
    ),
    (
        "Ringbuffer",
        &[0x17],
        "hz:impl:ringbufferService",
        "use an ITopic, or an IMap keyed by sequence",
    ),
    (
        "ReliableTopic",
        &[],
        "hz:impl:reliableTopicService",
        "use an ITopic",
    ),
    (
        "CardinalityEstimator",
        &[0x19],
        "hz:impl:cardinalityEstimatorService",
        "use the size of an IMap",
    ),
    (
        "FlakeIdGenerator",
        &[0x1C],
        "hz:impl:flakeIdGeneratorService",
        "use UUIDs, or an IAtomicLong",
    ),
    (
        "PNCounter",
        &[0x1D],
        "hz:impl:PNCounterService",
        "use an IMap's replace with the old value",
    ),
    ("SQL", &[0x21], "", "use predicates, such as Predicates.sql"),
    ("Jet", &[0xFE], "", ON_THE_CLIENT),
    (
        "watching the CP subsystem",
        &[0x22],
        "",
        "use `larder objects`",
    ),
    (
        "CPMap",
        &[0x23],
        "",
        "use an IMap, which is linearizable here",
    ),
];

pub fn refusal_of(call: Call) -> Option<Fault> {
    let needs_jvm = |feature, instead| Some(without_jvm(Code::Serialization, feature, instead));
    match call.method {
        0x000D => needs_jvm("user code deployment", "turn it off in the client"),
        0x0114 | 0x0115 => needs_jvm("a map interceptor", ON_THE_CLIENT),
        0x0120 | 0x0121 => needs_jvm("loading from a MapStore", "use putAll"),
        0x012E..=0x0132 => needs_jvm("an entry processor", COMPARE_AND_SET),
        0x0141 | 0x0142 => Some(not_built("the event journal", "use an entry listener")),
        // On this code, the Java client does it by itself.
        0x0148 => Some(without_jvm(
            Code::Unsupported,
            "replaceAll",
            COMPARE_AND_SET,
        )),
        _ => {
            let mut structures = STRUCTURES.iter();
            let (feature, .., instead) = structures.find(|it| it.1.contains(&call.service()))?;
            Some(not_built(feature, instead))
        }
    }
}

/// Refuses a proxy that could do nothing.
pub fn check_service(service: &str) -> Result<(), Fault> {
    if [MAP_SERVICE, TOPIC_SERVICE].contains(&service) {
        return Ok(());
    }
    Err(match STRUCTURES.iter().find(|it| it.2 == service) {
        Some((feature, .., instead)) => not_built(feature, instead),
        None => not_built(
            &format!("the service {:?}", format!("{service:.100}")),
            "use an IMap or an ITopic",
        ),
    })
}

/// To ignore any of these would silently change what the application does.
pub fn check_map_config<const N: usize>(features: [(bool, &str); N]) -> Result<(), Fault> {
    match features.into_iter().find(|(is_asked_for, _)| *is_asked_for) {
        Some((_, feature)) => Err(not_built(feature, "take it out of the map's configuration")),
        None => Ok(()),
    }
}

pub fn unknown(call: Call) -> Fault {
    let feature = format!("the call with the id {:#06X}", call.method);
    not_built(&feature, "see docs/hazelcast.md for what is served")
}

pub fn not_built(feature: &str, instead: &str) -> Fault {
    let message = format!("Larder does not support {feature}; {instead}");
    Fault::new(Code::Unsupported, message)
}

pub fn without_jvm(code: Code, feature: &str, instead: &str) -> Fault {
    let message = format!("{feature} needs a JVM, which Larder does not have; {instead}");
    Fault::new(code, message)
}
