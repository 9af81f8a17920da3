//! Maintenance windows: the times of the week at which a Node may start to be taken out.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use crate::model::text::{Invalid, quoted, serde_as_text};
use crate::model::timeout::Timeout;

/// The longest that a window lasts.
pub const LONGEST_WINDOW: Timeout = Timeout::minutes(7 * 24 * 60);

/// A day of the week.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Day(Weekday);

const DAYS: [(&str, Weekday); 7] = [
    ("Monday", Weekday::Monday),
    ("Tuesday", Weekday::Tuesday),
    ("Wednesday", Weekday::Wednesday),
    ("Thursday", Weekday::Thursday),
    ("Friday", Weekday::Friday),
    ("Saturday", Weekday::Saturday),
    ("Sunday", Weekday::Sunday),
];

impl FromStr for Day {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_named = |name: &str| name.eq_ignore_ascii_case(text) || name[..3].eq_ignore_ascii_case(text);
        let day = DAYS.iter().find(|(name, _)| is_named(name));
        day.map(|(_, weekday)| Self(*weekday)).ok_or_else(|| {
            Invalid(format!("{} is no day; write Mon, Tue, Wed, Thu, Fri, Sat or Sun", quoted(text)))
        })
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let day = DAYS.iter().find(|(_, weekday)| *weekday == self.0);
        f.write_str(day.map_or("", |(name, _)| &name[..3]))
    }
}

serde_as_text!(Day);

/// A time on the clock, such as `22:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeOfDay(Time);

impl FromStr for TimeOfDay {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let time = Time::strptime("%H:%M", text);
        time.map(Self)
            .map_err(|_| Invalid(format!("{} is no time from \"00:00\" to \"23:59\"", quoted(text))))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%H:%M").fmt(f)
    }
}

serde_as_text!(TimeOfDay);

/// A time zone of the IANA database. The database is built in, so every process reads a window alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Zone(TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let zone = TimeZoneDatabase::bundled().get(text).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self).ok_or_else(|| {
            Invalid(format!("{} is no time zone; write a name such as Europe/Berlin or UTC", quoted(text)))
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Zone);

/// One maintenance window.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The days on which it opens. With none, it opens every day.
    #[serde(default)]
    pub days: Vec<Day>,
    /// When it opens.
    pub start: TimeOfDay,
    /// How long it stays open. This is elapsed time, whatever the clocks do meanwhile.
    pub duration: Timeout,
    /// The zone of `days` and `start`.
    #[serde(default)]
    pub time_zone: Zone,
}

impl Window {
    /// A start that the clocks skip comes later by as much, and one that they repeat counts the first time.
    fn opening_on(&self, date: Date) -> Option<Timestamp> {
        if !self.days.is_empty() && !self.days.contains(&Day(date.weekday())) {
            return None;
        }
        self.time_zone.0.to_timestamp(date.to_datetime(self.start.0)).ok()
    }

    /// The start of the opening that lasts at `now`, or else of the next one.
    fn present_or_next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let today = self.time_zone.0.to_datetime(now).date();
        let dates = (-8..=8).filter_map(|days| today.checked_add(jiff::Span::new().days(days)).ok());
        dates.filter_map(|date| self.opening_on(date)).find(|opening| now < self.duration.end(*opening))
    }
}

/// When the next of these windows opens. None if one is open now, or if there are none.
pub fn next_opening(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let earliest = windows.iter().filter_map(|window| window.present_or_next_opening(now)).min();
    earliest.filter(|opening| now < *opening)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn opening(days: &[&str], start: &str, duration: &str, now: &str) -> String {
        let window =
            json!({"days": days, "start": start, "duration": duration, "time_zone": "Europe/Berlin"});
        let next = next_opening(&[serde_json::from_value(window).unwrap()], now.parse().unwrap());
        next.map_or("open".into(), |time| time.to_string())
    }

    #[test]
    fn a_window_runs_past_midnight_and_comes_again_next_week() {
        let at = |now| opening(&["Sat"], "22:00", "6h", now);
        assert_eq!(at("2027-01-02T20:59:59Z"), "2027-01-02T21:00:00Z");
        assert_eq!(at("2027-01-02T21:00:00Z"), "open");
        assert_eq!(at("2027-01-03T02:59:59Z"), "open");
        assert_eq!(at("2027-01-03T03:00:00Z"), "2027-01-09T21:00:00Z");
        assert_eq!(opening(&["monday"], "00:00", "168h", "2027-01-03T22:59:00Z"), "open");
        assert_eq!(next_opening(&[], Timestamp::UNIX_EPOCH), None);
    }

    /// On 28 March 2027 the clocks go from 02:00 to 03:00.
    #[test]
    fn in_spring_a_window_keeps_its_length_and_a_skipped_start_still_comes() {
        let night = |now| opening(&["Sat"], "22:00", "6h", now);
        assert_eq!(night("2027-03-28T02:59:00Z"), "open");
        assert_eq!(night("2027-03-28T03:00:00Z"), "2027-04-03T20:00:00Z");
        let skipped = |now| opening(&[], "02:30", "20m", now);
        assert_eq!(skipped("2027-03-28T00:00:00Z"), "2027-03-28T01:30:00Z");
        assert_eq!(skipped("2027-03-28T01:49:00Z"), "open");
        assert_eq!(skipped("2027-03-28T01:50:00Z"), "2027-03-29T00:30:00Z");
    }

    /// On 31 October 2027 the clocks go from 03:00 to 02:00.
    #[test]
    fn in_autumn_a_window_keeps_its_length_and_a_repeated_start_comes_once() {
        let night = |now| opening(&["Sat"], "22:00", "6h", now);
        assert_eq!(night("2027-10-31T01:59:00Z"), "open");
        assert_eq!(night("2027-10-31T02:00:00Z"), "2027-11-06T21:00:00Z");
        let repeated = |now| opening(&[], "02:30", "20m", now);
        assert_eq!(repeated("2027-10-31T00:35:00Z"), "open");
        assert_eq!(repeated("2027-10-31T01:35:00Z"), "2027-11-01T01:30:00Z");
    }

    #[test]
    fn what_is_no_day_time_or_zone_is_refused() {
        assert!("Sa".parse::<Day>().is_err());
        for time in ["24:00", "22", "10pm", "22:00:30"] {
            assert!(time.parse::<TimeOfDay>().is_err(), "{time}");
        }
        for zone in ["Berlin", "Local", "Etc/Unknown", ""] {
            assert!(zone.parse::<Zone>().is_err(), "{zone}");
        }
        assert_eq!("europe/berlin".parse::<Zone>().unwrap().to_string(), "Europe/Berlin");
        assert_eq!("UTC".parse::<Zone>().unwrap(), Zone::default());
    }
}
