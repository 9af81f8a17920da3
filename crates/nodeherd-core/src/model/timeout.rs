//! Lengths of time as users write them.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

use super::text::{Invalid, quoted, serde_as_text};

const LONGEST: SignedDuration = SignedDuration::from_hours(365 * 24);

/// How long to wait: `90s`, `10m`, `1h30m`, `0s` or `never`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeout(Option<SignedDuration>);

impl Timeout {
    /// No wait at all.
    pub const NONE: Self = Self::minutes(0);

    /// So many minutes.
    pub const fn minutes(minutes: i64) -> Self {
        Self(Some(SignedDuration::from_mins(minutes)))
    }

    /// So many seconds.
    pub const fn seconds(seconds: i64) -> Self {
        Self(Some(SignedDuration::from_secs(seconds)))
    }

    /// Whether it is a second or more.
    pub fn is_at_least_a_second(self) -> bool {
        self.0.is_none_or(|length| length.as_secs() >= 1)
    }

    /// Whether it is no longer than `other`.
    pub fn is_at_most(self, other: Self) -> bool {
        self.end(Timestamp::UNIX_EPOCH) <= other.end(Timestamp::UNIX_EPOCH)
    }

    /// Its length, unless it is `never`.
    pub fn whole_seconds(self) -> Option<i64> {
        self.0.map(|length| length.as_secs())
    }

    /// When a wait that began at `start` ends. [`Timestamp::MAX`] stands for never.
    pub fn end(self, start: Timestamp) -> Timestamp {
        self.0.and_then(|length| start.checked_add(length).ok()).unwrap_or(Timestamp::MAX)
    }
}

impl FromStr for Timeout {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match (text, text.parse::<SignedDuration>()) {
            ("never", _) => Ok(Self(None)),
            ("0", _) => Ok(Self::NONE),
            (_, Ok(length)) if !length.is_negative() && length <= LONGEST => Ok(Self(Some(length))),
            _ => Err(Invalid(format!(
                "{} is not a length of time up to 8760h; write it like 30s, 10m, 2h, 0s or never",
                quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(length) => f.write_str(&format!("{length:#}").replace(' ', "")),
            None => f.write_str("never"),
        }
    }
}

serde_as_text!(Timeout);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_read_back_as_written_and_bare_numbers_are_refused() {
        for text in ["10m", "1h30m", "0s", "never", "1s500ms"] {
            assert_eq!(text.parse::<Timeout>().unwrap().to_string(), text);
        }
        for text in ["10", "-1s", "9000h", "soon", ""] {
            assert!(text.parse::<Timeout>().is_err(), "{text}");
        }
    }
}
