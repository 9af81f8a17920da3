//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Polls until `probe` gives a value. `Ok(None)` means "not yet"; an error ends the wait at once.
pub fn wait_for<T>(what: &str, timeout: Duration, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if let Some(value) = probe().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        let waited = start.elapsed();
        ensure!(waited < timeout, "timed out after {timeout:?} waiting for {what}");
        // Short waits stay precise. Long ones, and costly probes, do not take the CPU from what they wait for.
        let rest = (asked.elapsed() * 3).min(waited / 2).min(Duration::from_millis(500));
        sleep((waited / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)).max(rest));
    }
}
