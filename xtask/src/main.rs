//! The project's tasks, run as `cargo xtask TASK`.

mod bench;
mod cargo;
mod demo;
mod dist;
mod fuzz;
mod needs;
mod scripts;
mod soak;
#[cfg(test)]
mod structure;
mod suites;
mod test;

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bench", ..] => bench::run(&args),
        ["dist", ..] => dist::run(&args),
        ["fuzz", ..] => fuzz::run(&args),
        ["image", ..] => dist::image::run(&args),
        ["soak", ..] => soak::run(&args),
        ["test", ..] => test::run(&args),
        ["help" | "--help" | "-h"] | [_, "--help" | "-h"] => {
            println!("{}", usage());
            Ok(())
        }
        ["demo"] => demo::run(),
        ["demo", "--keep"] => demo::keep(),
        [] => return bad_usage("name a task"),
        _ => return bad_usage(&format!("there is no task `{}`", args.join(" "))),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn bad_usage(problem: &str) -> ExitCode {
    eprintln!("error: {problem}\n\n{}", usage());
    ExitCode::from(2)
}

fn usage() -> String {
    let suites: Vec<&str> = suites::ALL.iter().map(|suite| suite.name).collect();
    format!(
        "cargo xtask bench NAME       measure against the targets; --help lists the benchmarks\n\
         cargo xtask demo [--keep]    apply examples/groups.yaml to a throwaway cluster; --keep serves the console\n\
         cargo xtask dist             build the tarball and the .deb\n\
         cargo xtask fuzz [TARGET]... fuzz the parsers\n\
         cargo xtask image            build the container image, with no daemon\n\
         cargo xtask soak [NAME]...   kill, freeze, starve and overload servers\n\
         cargo xtask test [SUITE]...  run every suite that this machine can, or the named ones; --kubernetes picks the version\n\n\
         Suites: {}",
        suites.join(", ")
    )
}
