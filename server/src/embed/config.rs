//! An embedded member's settings, which are the flags of `larder serve`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use clap::{Args, Command};

use super::Error;
use crate::settings::{Flags, Settings};

/// How to run a member. It has one thread and listens on no port, unless it is told otherwise.
/// No `LARDER_*` variable is read.
#[derive(Debug, Clone)]
pub struct Config(BTreeMap<String, Option<OsString>>);

impl Config {
    /// Keeps the data in this directory, which is made if need be.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self([("data".into(), Some(directory.as_ref().into()))].into())
    }

    /// Keeps nothing on disk.
    pub fn in_memory() -> Self {
        Self([("in-memory".into(), None)].into())
    }

    /// Sets a flag of `larder serve`, by its name without the dashes.
    ///
    /// ```
    /// let config = larder::Config::new("pantry")
    ///     .set("members", "10.0.0.1,10.0.0.2,10.0.0.3")
    ///     .set("redis-port", 6379);
    /// ```
    #[must_use]
    pub fn set(mut self, flag: &str, value: impl Display) -> Self {
        self.0.insert(flag.into(), Some(value.to_string().into()));
        self
    }

    /// Sets a flag that takes no value, such as `witness`.
    #[must_use]
    pub fn enable(mut self, flag: &str) -> Self {
        self.0.insert(flag.into(), None);
        self
    }

    pub(super) fn into_settings(self) -> Result<Settings, Error> {
        let mut arguments = vec![OsString::from("larder")];
        for (flag, value) in &self.0 {
            let mut argument = OsString::from(format!("--{flag}"));
            if let Some(value) = value {
                argument.extend(["=".as_ref(), value.as_os_str()]);
            }
            arguments.push(argument);
        }
        let parser = Flags::augment_args(Command::new("larder")).mut_args(|flag| {
            match flag.get_long().unwrap_or_default() {
                "threads" => flag.default_value("1"),
                // It is off below, unless the member has company.
                "peer-port" => flag,
                name if name.ends_with("-port") => flag.default_value("off"),
                _ => flag,
            }
        });
        let mut settings = Settings::parse(parser, &arguments).map_err(Error::failed)?;
        settings.cluster.keep_alone_unless_told();
        Ok(settings)
    }
}
