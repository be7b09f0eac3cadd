//! Java's dates and times. They are kept as their fields, because its years go further than the
//! library's, and `LocalDate.MAX` is a common way to say "never".

use std::fmt;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::Result;
use super::blob::Reader;

/// The calendar repeats after this many years.
const ERA_YEARS: i32 = 400;
const ERA_DAYS: i64 = 146_097;
/// How `java.util.Date` prints itself on a member that runs in UTC.
const INSTANT_FORMAT: &str = "%a %b %d %H:%M:%S UTC %Y";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date {
    year: i32,
    month: u8,
    day: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    hour: u8,
    minute: u8,
    second: u8,
    nanosecond: i32,
}

/// Seconds ahead of UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offset(pub i32);

impl Date {
    /// Reads what follows the year, whose width depends on the format.
    pub fn read(year: i32, reader: &mut Reader) -> Result<Self> {
        let [month, day] = reader.array()?;
        Ok(Self { year, month, day })
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend(self.year.to_be_bytes());
        out.extend([self.month, self.day]);
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplitn(3, '-');
        let (day, month) = (two_digits(parts.next()?)?, two_digits(parts.next()?)?);
        let year = parts.next().filter(|year| year.len() >= 4)?.parse().ok()?;
        let date = Self { year, month, day };
        date.within_era().map(|_| date)
    }

    fn within_era(self) -> Option<NaiveDate> {
        let year = self.year.rem_euclid(ERA_YEARS);
        NaiveDate::from_ymd_opt(year, self.month.into(), self.day.into())
    }
}

impl Time {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let [hour, minute, second] = reader.array()?;
        let nanosecond = reader.i32()?;
        Ok(Self {
            hour,
            minute,
            second,
            nanosecond,
        })
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend([self.hour, self.minute, self.second]);
        out.extend(self.nanosecond.to_be_bytes());
    }

    pub fn parse(text: &str) -> Option<Self> {
        let formats = ["%H:%M:%S%.f", "%H:%M"];
        let parse = |format| NaiveTime::parse_from_str(text, format).ok();
        formats.into_iter().find_map(parse).map(Self::from)
    }
}

impl From<NaiveTime> for Time {
    fn from(time: NaiveTime) -> Self {
        Self {
            hour: time.hour() as u8,
            minute: time.minute() as u8,
            second: time.second() as u8,
            nanosecond: time.nanosecond() as i32,
        }
    }
}

fn two_digits(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| text.len() == 2)
}

pub fn parse_date_time(text: &str) -> Option<(Date, Time)> {
    let (date, time) = text.split_once(['T', 't'])?;
    Some((Date::parse(date)?, Time::parse(time)?))
}

pub fn parse_offset_date_time(text: &str) -> Option<(Date, Time, Offset)> {
    let (local, offset) = text.split_at(text.rfind(['Z', 'z', '+', '-'])?);
    let seconds = match offset.split_at(1) {
        ("Z" | "z", "") => 0,
        ("+", clock) => seconds_of_day(Time::parse(clock)?),
        ("-", clock) => -seconds_of_day(Time::parse(clock)?),
        _ => return None,
    };
    let (date, time) = parse_date_time(local)?;
    Some((date, time, Offset(seconds)))
}

fn seconds_of_day(time: Time) -> i32 {
    i32::from(time.hour) * 3600 + i32::from(time.minute) * 60 + i32::from(time.second)
}

/// Sorts by the instant, and then by the local time.
pub fn sort_key(date: Date, time: Time, offset: Offset) -> impl Ord {
    let day_of_era = date.within_era().map_or(0, |date| date.num_days_from_ce());
    let days = i64::from(date.year.div_euclid(ERA_YEARS)) * ERA_DAYS + i64::from(day_of_era);
    let seconds = days * 86_400 + i64::from(seconds_of_day(time)) - i64::from(offset.0);
    (seconds, time.nanosecond, date, time)
}

/// The date and time in UTC, so many milliseconds after the start of 1970.
pub fn from_millis(millis: i64) -> Option<(Date, Time)> {
    const ERA_MILLIS: i64 = ERA_DAYS * 86_400_000;
    let utc = chrono::DateTime::from_timestamp_millis(millis % ERA_MILLIS)?;
    let date = Date {
        year: utc.year() + (millis / ERA_MILLIS) as i32 * ERA_YEARS,
        month: utc.month() as u8,
        day: utc.day() as u8,
    };
    Some((date, utc.time().into()))
}

pub fn parse_instant(text: &str) -> Option<i64> {
    let utc = NaiveDateTime::parse_from_str(&text.replace("GMT", "UTC"), INSTANT_FORMAT).ok()?;
    Some(utc.and_utc().timestamp_millis())
}

pub fn write_instant(millis: i64, out: &mut fmt::Formatter) -> fmt::Result {
    match chrono::DateTime::from_timestamp_millis(millis) {
        Some(utc) => write!(out, "{}", utc.format(INSTANT_FORMAT)),
        None => write!(out, "{millis}"),
    }
}

impl fmt::Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.year {
            0..=9999 => write!(out, "{:04}", self.year)?,
            _ => write!(out, "{:+05}", self.year)?,
        }
        write!(out, "-{:02}-{:02}", self.month, self.day)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:02}:{:02}", self.hour, self.minute)?;
        if (self.second, self.nanosecond) != (0, 0) {
            write!(out, ":{:02}", self.second)?;
        }
        match self.nanosecond {
            0 => Ok(()),
            nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}", nanos / 1_000_000),
            nanos if nanos % 1000 == 0 => write!(out, ".{:06}", nanos / 1000),
            nanos => write!(out, ".{nanos:09}"),
        }
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match chrono::FixedOffset::east_opt(self.0) {
            Some(offset) if self.0 != 0 => offset.fmt(out),
            _ => out.write_str("Z"),
        }
    }
}
