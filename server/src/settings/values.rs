//! Reading the values of settings as people type them: in any case, and with stray spaces.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use larder_engine::{Durability, Eviction, VALUE_BYTES_MAX};
use larder_net::cluster::BACKUPS_MAX;
use larder_net::redis::DATABASES;
use tracing::level_filters::LevelFilter;

pub type Parsed<T> = Result<T, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Off,
    Number(u16),
}

pub fn port(text: &str) -> Parsed<Port> {
    let number = text.trim().parse().map(Port::Number);
    number
        .or_else(|_| one_of(text, &[("off", Port::Off)]))
        .map_err(|_| "give a port up to 65535, or off".into())
}

pub fn address(text: &str) -> Parsed<IpAddr> {
    let named = || one_of(text, &[("localhost", Ipv4Addr::LOCALHOST.into())]);
    let address = text.trim().parse().or_else(|_| named());
    address.map_err(|_| "give an IP address without a port, such as 127.0.0.1".into())
}

pub fn switch(text: &str) -> Parsed<bool> {
    one_of(
        text,
        &[("true", true), ("false", false), ("1", true), ("0", false)],
    )
}

pub fn durability(text: &str) -> Parsed<Durability> {
    one_of(
        text,
        &[("sync", Durability::Sync), ("relaxed", Durability::Relaxed)],
    )
}

pub fn eviction(text: &str) -> Parsed<Eviction> {
    one_of(
        text,
        &[
            ("lfu", Eviction::Lfu),
            ("lru", Eviction::Lru),
            ("fifo", Eviction::Fifo),
        ],
    )
}

pub fn log_level(text: &str) -> Parsed<LevelFilter> {
    let levels = [
        ("error", LevelFilter::ERROR),
        ("warn", LevelFilter::WARN),
        ("info", LevelFilter::INFO),
        ("debug", LevelFilter::DEBUG),
    ];
    one_of(text, &levels)
}

pub fn count(text: &str) -> Parsed<u64> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or("give a whole number above 0, in digits only".into())
}

pub fn threads(text: &str) -> Parsed<usize> {
    let threads = text
        .trim()
        .parse()
        .ok()
        .filter(|threads| (1..=1024).contains(threads));
    threads.ok_or("give a number from 1 to 1024".into())
}

pub fn backups(text: &str) -> Parsed<u8> {
    let backups = text
        .trim()
        .parse()
        .ok()
        .filter(|&backups| backups <= BACKUPS_MAX);
    backups.ok_or(format!("give a number from 0 to {BACKUPS_MAX}"))
}

pub fn offset(text: &str) -> Parsed<u16> {
    text.trim()
        .parse()
        .map_err(|_| "give a number from 0 to 65535".into())
}

pub fn size(text: &str) -> Parsed<u64> {
    let bytes = ByteSize::from_str(text.trim())
        .ok()
        .map(|size| size.as_u64())
        .filter(|&bytes| bytes > 0);
    bytes.ok_or("give a size above 0, such as 500MB or 2GiB".into())
}

pub fn repair_rate(text: &str) -> Parsed<u64> {
    let rate = rate(text).or_else(|_| one_of(text, &[("unlimited", u64::MAX)]));
    rate.map_err(|_| "give a size for each second, such as 64MiB, or unlimited".into())
}

pub fn scrub_rate(text: &str) -> Parsed<u64> {
    let rate = rate(text).or_else(|_| one_of(text, &[("0", 0), ("off", 0)]));
    rate.map_err(|_| "give a size for each second, such as 4MiB, or 0 for none".into())
}

fn rate(text: &str) -> Parsed<u64> {
    size(text.trim().to_ascii_lowercase().trim_end_matches("/s"))
}

pub fn value_size(text: &str) -> Parsed<usize> {
    let bytes = size(text)
        .ok()
        .filter(|bytes| (1024..=VALUE_BYTES_MAX as u64).contains(bytes));
    bytes
        .map(|bytes| bytes as usize)
        .ok_or("give a size from 1KiB to 512MiB".into())
}

/// A capital M is minutes too: months are never what a cache means by it.
pub fn duration(text: &str) -> Parsed<Duration> {
    let duration = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok();
    let duration = duration.filter(|duration| duration.as_millis() > 0);
    duration.ok_or("give a time above 0 with its unit, such as 500ms, 90s, 15m, 12h or 7d".into())
}

/// A shorter session would end between two heartbeats of a client that is a little late.
pub fn session_ttl(text: &str) -> Parsed<Duration> {
    let range = Duration::from_secs(1)..=Duration::from_secs(7 * 24 * 3600);
    let ttl = duration(text).ok().filter(|ttl| range.contains(ttl));
    ttl.ok_or("give a time from 1s to 7d".into())
}

pub fn database(text: &str) -> Parsed<(usize, String)> {
    let pair = text.split_once('=').and_then(|(number, map)| {
        let number = number
            .trim()
            .parse()
            .ok()
            .filter(|&number| number < DATABASES)?;
        Some((number, map_name(map))).filter(|(_, map)| !map.is_empty())
    });
    pair.ok_or(format!(
        "give a database below {DATABASES} and a map, such as 0=nifi"
    ))
}

/// Of a cluster, a zone or a host.
pub fn name(text: &str) -> Parsed<String> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    let is_name = (1..=64).contains(&name.len()) && name.chars().all(is_plain);
    (is_name.then_some(name)).ok_or("give 1 to 64 letters, digits, dots, - or _".into())
}

/// `NiFi` must not quietly name an empty map beside `nifi`. Hazelcast's own names keep their case.
pub fn map_name(text: &str) -> String {
    match text.trim().split_once(':') {
        Some((protocol, name)) => {
            format!("{}:{}", protocol.trim().to_ascii_lowercase(), name.trim())
        }
        None => text.trim().to_ascii_lowercase(),
    }
}

fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let chosen = choices
        .iter()
        .find(|(name, _)| text.trim().eq_ignore_ascii_case(name));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("give one of {}", names.join(", "))
    })
}
