//! How long to wait before another try.

use std::time::Duration;

use jiff::Timestamp;

/// A pause that doubles with each failure in a row, up to a limit.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// The pause after one failure.
    pub first: Duration,
    /// The limit.
    pub longest: Duration,
}

impl Backoff {
    /// From `first` to `longest`, in milliseconds.
    pub const fn millis(first: u64, longest: u64) -> Self {
        Self { first: Duration::from_millis(first), longest: Duration::from_millis(longest) }
    }

    /// The pause after a failure that follows so many others.
    pub fn pause(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.longest)
    }
}

/// Why a request to the API server failed, which decides how soon it is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteFailure {
    /// The API server will not have it.
    Refused,
    /// There was no answer, or a server error.
    Transient,
    /// Others keep changing the Node.
    Busy,
    /// The API server asks for fewer requests.
    Throttled,
}

/// Conflicts in a row that are retried without a pause.
const EAGER_RETRIES: u32 = 8;

/// The failed tries at one Node, since the last that worked.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Attempts {
    count: u32,
    last: Option<WriteFailure>,
    /// Why they fail, once that is worth reporting.
    pub reason: Option<String>,
}

impl Attempts {
    /// Returns when to try again. A failure that may pass is reported only once it has come again.
    pub fn fail(&mut self, failure: WriteFailure, reason: String, now: Timestamp) -> Timestamp {
        let (reported_after, backoff) = match failure {
            WriteFailure::Refused => (1, Backoff::millis(1000, 60_000)),
            WriteFailure::Transient => (3, Backoff::millis(100, 30_000)),
            WriteFailure::Throttled => (u32::MAX, Backoff::millis(250, 4000)),
            // A writer who is merely busy is outlasted, so the Node stays pending.
            WriteFailure::Busy => (u32::MAX, Backoff::millis(5, 200)),
        };
        let pause = backoff.pause(self.count);
        self.count = self.count.saturating_add(1);
        self.last = Some(failure);
        if self.count >= reported_after {
            self.reason = Some(reason);
        }
        now.checked_add(pause).unwrap_or(now)
    }

    /// Counts a write that met a later version of the Node. Returns when to try again, unless that is at once.
    pub fn conflict(&mut self, now: Timestamp) -> Option<Timestamp> {
        if self.count < EAGER_RETRIES {
            self.count += 1;
            return None;
        }
        Some(self.fail(WriteFailure::Busy, String::new(), now))
    }

    pub fn is_refused(&self) -> bool {
        self.last == Some(WriteFailure::Refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_its_limit_and_stays_there() {
        let pauses =
            [0, 1, 2, 3, u32::MAX].map(|failures| Backoff::millis(100, 500).pause(failures).as_millis());
        assert_eq!(pauses, [100, 200, 400, 500, 500]);
    }
}
