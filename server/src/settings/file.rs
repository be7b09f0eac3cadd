//! The settings file. Its keys are the flags' names, and its values become their defaults, so
//! that both are read by the same code.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use larder_engine::MapSettings;
use toml::{Table, Value};

use super::flags::{Flags, MapSection};
use super::values;

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Default)]
pub struct File {
    /// The values for each flag, by its name.
    defaults: BTreeMap<String, Vec<String>>,
    pub maps: BTreeMap<String, MapSettings>,
    pub stale_read_maps: BTreeSet<String>,
    /// The fewest that each map needs.
    pub backups: BTreeMap<String, u8>,
}

impl File {
    pub fn named_by(flags: &Flags) -> Result<Self> {
        (flags.config.as_deref()).map_or(Ok(Self::default()), Self::read)
    }

    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
            .map_err(|error| anyhow!("cannot read {}: {error}; check --config", path.display()))?;
        Self::parse(&bytes).with_context(|| format!("in {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.len() as u64 <= FILE_BYTES_MAX,
            "the file is over 1 MiB; check --config"
        );
        let text = str::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text = text.context("the text is not UTF-8; save the file with that encoding")?;
        let mut table = normalised(text.parse()?, setting_name)?;

        let (mut maps, mut stale_read_maps) = (BTreeMap::new(), BTreeSet::new());
        let mut backups = BTreeMap::new();
        let tables = table
            .remove("maps")
            .map(|maps| as_table(maps, "maps"))
            .transpose()?;
        for (name, section) in normalised(tables.unwrap_or_default(), values::map_name)? {
            let section = read_section(as_table(section, &format!("maps.{name}"))?);
            let section = section.with_context(|| format!("under [maps.{name}]"))?;
            stale_read_maps.extend(section.stale_reads.then(|| name.clone()));
            backups.extend(section.backups.map(|asked| (name.clone(), asked)));
            maps.insert(name, (&section.limits).into());
        }
        ensure!(
            !table.contains_key("config"),
            "a file cannot name another; remove `config`"
        );
        Ok(Self {
            defaults: checked::<Flags>(table)?,
            maps,
            stale_read_maps,
            backups,
        })
    }

    pub fn as_defaults(&self, command: Command) -> Command {
        with_defaults(command, &self.defaults)
    }
}

fn read_section(table: Table) -> Result<MapSection> {
    let defaults = checked::<MapSection>(normalised(table, setting_name)?)?;
    let matches = with_defaults(parser::<MapSection>(), &defaults).try_get_matches_from([""; 0])?;
    Ok(MapSection::from_arg_matches(&matches)?)
}

/// Tries each value on its flag, so that a complaint can name the file's own words.
fn checked<Known: Args>(table: Table) -> Result<BTreeMap<String, Vec<String>>> {
    let known = parser::<Known>();
    let mut defaults = BTreeMap::new();
    for (name, value) in table {
        let Some(flag) = known
            .get_arguments()
            .find(|flag| flag.get_long() == Some(&name))
        else {
            let names: Vec<_> = known.get_arguments().filter_map(Arg::get_long).collect();
            bail!(
                "there is no setting {name:?}; use one of {}",
                names.join(", ")
            );
        };
        let texts = texts_of(value);
        let takes_several = matches!(flag.get_action(), ArgAction::Append);
        ensure!(
            takes_several || texts.len() == 1,
            "{name} takes one value; give just one"
        );
        for text in &texts {
            let alone = Arg::new("value")
                .long("value")
                .value_parser(flag.get_value_parser().clone());
            let tried = Command::new("")
                .arg(alone)
                .try_get_matches_from(["", &format!("--value={text}")]);
            if let Err(error) = tried {
                let remedy = error
                    .source()
                    .map_or("give a value".into(), ToString::to_string);
                bail!("{name} cannot be {text:?}; {remedy}");
            }
        }
        defaults.insert(name, texts);
    }
    Ok(defaults)
}

fn with_defaults(command: Command, defaults: &BTreeMap<String, Vec<String>>) -> Command {
    command.mut_args(
        |flag| match flag.get_long().and_then(|name| defaults.get(name)) {
            Some(texts) => flag.default_values(texts.clone()),
            None => flag,
        },
    )
}

fn parser<Known: Args>() -> Command {
    Known::augment_args(Command::new(""))
}

/// A value as it would be typed after its flag, once or several times.
fn texts_of(value: Value) -> Vec<String> {
    let text_of = |value| match value {
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    match value {
        Value::Array(items) => items.into_iter().map(text_of).collect(),
        Value::Table(pairs) => pairs
            .into_iter()
            .map(|(key, value)| format!("{key}={}", text_of(value)))
            .collect(),
        single => vec![text_of(single)],
    }
}

fn as_table(value: Value, name: &str) -> Result<Table> {
    match value {
        Value::Table(table) => Ok(table),
        _ => bail!("{name:?} must be a section; put limits under a heading such as [maps.nifi]"),
    }
}

fn normalised(table: Table, normalise: fn(&str) -> String) -> Result<Table> {
    let mut result = Table::new();
    for (key, value) in table {
        let name = normalise(&key);
        match (result.get_mut(&name), value) {
            (None, value) => _ = result.insert(name, value),
            // Such as [maps.one] and [Maps.other].
            (Some(Value::Table(earlier)), Value::Table(more))
                if !more.keys().any(|key| earlier.contains_key(key)) =>
            {
                earlier.extend(more);
            }
            _ => bail!("{name:?} is set twice; remove one"),
        }
    }
    Ok(result)
}

fn setting_name(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('_', "-")
}
