//! Map configurations that clients add. Like Hazelcast's, they cannot be changed or removed, but a
//! section of the same name in a member's settings file wins over one.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use larder_engine::{Eviction, MapSettings};
use serde::{Deserialize, Serialize};

use super::{Caller, NAME_BYTES_MAX, Walk};
use crate::cluster::Role;
use crate::encode;
use crate::event::Interest;
use crate::hazelcast::PREFIX;
use crate::hazelcast::fault::{Code, Fault};
use crate::hazelcast::session::span;
use crate::hazelcast::unsupported::not_built;
use crate::op::{Action, Condition, Refusal};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// As the client gave it.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapConfig {
    pub ttl_seconds: i32,
    pub max_idle_seconds: i32,
    pub policy: String,
    pub size: i32,
    pub size_policy: String,
}

/// The settings are worked out once, since they depend on how many members there were.
type Stored = (MapConfig, MapSettings);

impl Caller {
    pub async fn add_map_config(&mut self, name: &str, config: MapConfig) -> Result<(), Fault> {
        Refusal::check_size("a name", name.len(), NAME_BYTES_MAX)?;
        let pattern = format!("{PREFIX}{}", if name == "default" { "*" } else { name });
        let (map, settings) = (self.catalog.settings, self.settings_for(&config)?);
        let mut known = self
            .act_on(map.key(pattern.as_bytes()), Action::Get)
            .await?;
        let own = self.member.settings_named(&pattern);
        if known.is_none() && own.is_none() {
            let value = encode(&(&config, settings));
            let put = Action::put(&value, Condition::Absent).fetching();
            known =
                (self.act_on(map.key(pattern.as_bytes()), put).await).map_err(Fault::repeatable)?;
        }
        let agrees = match known.and_then(|it| postcard::from_bytes::<Stored>(&it).ok()) {
            Some((first, _)) => first == config,
            None => own.is_none_or(|own| own == settings),
        };
        if !agrees {
            let message = format!(
                "the map {name:?} already has other settings; to change them, put a section \
                 [maps.{pattern:?}] in every member's settings file"
            );
            return Err(Fault::new(Code::InvalidConfiguration, message));
        }
        self.load_settings().await
    }

    /// Puts this member's maps under all configurations so far.
    pub async fn load_settings(&mut self) -> Result<(), Fault> {
        let mut walk = Walk::of_entries([self.catalog.settings.only(0)]);
        while let Some((_, page)) = walk.next(self).await.map_err(Fault::repeatable)? {
            for (pattern, value) in std::iter::zip(page.keys, page.values) {
                let pattern = String::from_utf8_lossy(&pattern);
                if let Ok((_, settings)) = postcard::from_bytes::<Stored>(&value)
                    && self.member.settings_named(&pattern).is_none()
                {
                    self.member.configure(&pattern, settings);
                }
            }
        }
        Ok(())
    }

    /// A member must evict from its partitions even if no client comes to it.
    pub async fn follow_settings(mut self) -> Infallible {
        let mailbox = self.member.mailbox(Arc::default());
        let interest = Interest {
            in_values: false,
            everywhere: true,
        };
        (self
            .member
            .listen(self.catalog.settings, &mailbox, interest))
        .await;
        loop {
            _ = mailbox.take();
            match self.load_settings().await {
                Ok(()) => mailbox.arrival().await,
                Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        }
    }

    fn settings_for(&self, config: &MapConfig) -> Result<MapSettings, Fault> {
        let mut settings = MapSettings {
            ttl: span(i64::from(config.ttl_seconds) * 1000),
            max_idle: span(i64::from(config.max_idle_seconds) * 1000),
            ..MapSettings::default()
        };
        settings.eviction = match &*config.policy {
            _ if !(1..i32::MAX).contains(&config.size) => return Ok(settings),
            "NONE" => return Ok(settings),
            "LFU" => Eviction::Lfu,
            "RANDOM" => Eviction::Fifo,
            _ => Eviction::Lru,
        };
        let table = self.member.cluster().map(|cluster| cluster.table());
        let seats = table.iter().flat_map(|table| table.members.values());
        let members = seats.filter(|seat| seat.role == Role::Data).count().max(1) as u64;
        let size = config.size as u64;
        match &*config.size_policy {
            "PER_NODE" => settings.max_entries = Some(size * members),
            "PER_PARTITION" => {
                settings.max_entries = Some(size * u64::from(self.member.partitions()))
            }
            "USED_HEAP_SIZE" | "USED_NATIVE_MEMORY_SIZE" => {
                settings.max_bytes = Some((size << 20) * members);
            }
            _ => {
                let instead = "use PER_NODE, PER_PARTITION or USED_HEAP_SIZE";
                return Err(not_built("a size that depends on free memory", instead));
            }
        }
        Ok(settings)
    }
}
