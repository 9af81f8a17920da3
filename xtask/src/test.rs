//! `cargo xtask test`: runs suites and sums them up.

use std::collections::VecDeque;
use std::env;
use std::iter::from_fn;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Error, Result, anyhow, ensure};

use crate::needs::Need;
use crate::suites::{Run, Suite};

enum Outcome {
    Passed,
    Failed(Error),
    Skipped(Error),
}

/// Runs every one of `suites`, whatever happens to the others.
pub fn run(suites: &[&Suite]) -> Result<()> {
    let is_compiling = |suite: &&&Suite| ["fmt", "clippy"].contains(&suite.name);
    let (first, rest) = suites.split_at(suites.iter().take_while(is_compiling).count());
    let (beside, main): (VecDeque<_>, VecDeque<_>) =
        rest.iter().copied().partition(|suite| matches!(suite.run, Run::Beside));
    let (main, mut ended) = (Mutex::new(main), Vec::new());
    // Tasks print as they go, so only the first lane runs them.
    let take = |aside: bool| {
        let mut main = main.lock().ok()?;
        let next = main.iter().position(|suite| !aside || !matches!(suite.run, Run::Task(_)))?;
        main.remove(next)
    };
    std::thread::scope(|scope| {
        // Installing is mostly waiting, which the build leaves room for. A failure is met again in its suite.
        scope.spawn(|| suites.iter().flat_map(|suite| suite.needs).for_each(|need| drop(need.prepare())));
        ended.extend(in_turn(first.iter().copied(), false));
        let helps = rest.len() > 1;
        let aside = beside.into_iter().chain(from_fn(move || helps.then(|| take(true)).flatten()));
        let other = scope.spawn(|| in_turn(aside, true));
        ended.extend(in_turn(from_fn(|| take(false)), false));
        other.join().map(|more| ended.extend(more)).map_err(|_| anyhow!("a suite's runner panicked"))
    })?;
    let failed = ended.iter().filter(|(outcome, _)| matches!(outcome, Outcome::Failed(_))).count();
    let skipped = ended.iter().filter(|(outcome, _)| matches!(outcome, Outcome::Skipped(_))).count();
    let summary: Vec<_> = ended.iter().filter_map(|(_, line)| line.lines().next()).collect();
    println!("\n{}\n", summary.join("\n"));
    println!("suites: {} passed, {failed} failed, {skipped} skipped", suites.len() - failed - skipped);
    ensure!(failed == 0, "not every suite passed");
    ensure!(skipped == 0 || !in_ci(), "with CI=true, a skipped suite is a failure");
    Ok(())
}

/// How each suite ends, and a line that says so.
fn in_turn<'a>(suites: impl Iterator<Item = &'a Suite>, aside: bool) -> Vec<(Outcome, String)> {
    let run = |suite: &Suite| {
        println!("\n=== {}", suite.name);
        let (start, outcome) = (Instant::now(), attempt(suite, aside));
        let (word, reason) = match &outcome {
            Outcome::Passed => ("ok", String::new()),
            Outcome::Failed(error) => ("FAILED", format!("{error:#}")),
            Outcome::Skipped(error) => ("skipped", format!("{error:#}")),
        };
        let line = format!("{:<12} {word:<7} {:>6.1} s  {reason}", suite.name, start.elapsed().as_secs_f64());
        println!("=== {}", line.trim_end());
        (outcome, line.trim_end().to_owned())
    };
    suites.map(run).collect()
}

fn attempt(suite: &Suite, aside: bool) -> Outcome {
    match suite.needs.iter().try_for_each(Need::prepare) {
        Ok(()) => suite.run(aside).map_or_else(Outcome::Failed, |()| Outcome::Passed),
        Err(reason) => Outcome::Skipped(reason),
    }
}

fn in_ci() -> bool {
    env::var("CI").is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
}
