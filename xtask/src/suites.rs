//! The table of suites.

use anyhow::Result;
use nodeherd_lab::browser::Browser;
use nodeherd_lab::{Joinable, Kubelets, LxdHosts, OpenStack};

use crate::needs::Need;
use crate::{cargo, demo, dist, scripts, soak};

pub struct Suite {
    pub name: &'static str,
    pub needs: &'static [Need],
    pub run: Run,
}

pub enum Run {
    /// The integration test target of the `nodeherd` crate that has the suite's name.
    Target,
    /// The same, for a lab that needs root. These run one after another, beside the other suites.
    Beside,
    /// The same, for tests that mostly wait, so that more run at once than there are cores.
    WaitingTarget,
    Task(fn() -> Result<()>),
}

/// In running order. Every integration test target of the `nodeherd` crate must be here.
pub const ALL: &[Suite] = &[
    Suite { name: "fmt", needs: &[Need::Cargo("fmt")], run: Run::Task(fmt) },
    Suite { name: "clippy", needs: &[Need::Cargo("clippy")], run: Run::Task(cargo::clippy) },
    Suite {
        name: "scripts",
        needs: &[Need::Programs(&["shellcheck", "ruff", "mypy", "tsc"])],
        run: Run::Task(scripts::check),
    },
    Suite { name: "deny", needs: &[Need::Programs(&["cargo-deny"])], run: Run::Task(cargo::deny) },
    Suite {
        name: "unit",
        needs: &[Need::Postgres, Need::PgBouncer, Need::ControlPlane],
        run: Run::Task(unit),
    },
    Suite { name: "cli", needs: &[Need::Programs(&["check-jsonschema"])], run: Run::Target },
    Suite {
        name: "cluster",
        needs: &[Need::ControlPlane, Need::Programs(&["kubectl"]), Need::Lab(promtool)],
        run: Run::Target,
    },
    Suite {
        name: "crds",
        needs: &[Need::ControlPlane, Need::Postgres, Need::Programs(&["kubectl"]), Need::Lab(lua)],
        run: Run::WaitingTarget,
    },
    Suite {
        name: "api",
        needs: &[Need::ControlPlane, Need::Postgres, Need::Programs(&["kubectl", "schemathesis"])],
        run: Run::Target,
    },
    Suite { name: "fleet", needs: &[Need::Postgres, Need::ControlPlane], run: Run::Target },
    Suite {
        name: "openstack",
        needs: &[Need::ControlPlane, Need::Lab(OpenStack::prepare), Need::Programs(&["grpcurl"])],
        run: Run::WaitingTarget,
    },
    Suite { name: "kubelets", needs: &[Need::Lab(Kubelets::prepare)], run: Run::Beside },
    Suite {
        name: "installed",
        needs: &[Need::Lab(Kubelets::prepare), Need::Lab(dist::prepare), Need::Programs(&["helm"])],
        run: Run::Beside,
    },
    Suite { name: "lxd", needs: &[Need::Lab(LxdHosts::prepare), Need::Postgres], run: Run::Beside },
    Suite {
        name: "joining",
        needs: &[Need::Lab(Joinable::prepare), Need::Programs(&["grpcurl"])],
        run: Run::Beside,
    },
    Suite { name: "agent", needs: &[Need::ControlPlane], run: Run::Target },
    Suite { name: "registration", needs: &[Need::Lab(Kubelets::prepare)], run: Run::Beside },
    Suite {
        name: "chart",
        needs: &[Need::Lab(chroot), Need::ControlPlane, Need::Postgres, Need::Programs(&["helm"])],
        run: Run::Target,
    },
    Suite { name: "upgrade", needs: &[Need::ControlPlane], run: Run::Target },
    Suite { name: "operations", needs: &[Need::ControlPlane, Need::Postgres], run: Run::Target },
    Suite {
        name: "console",
        needs: &[Need::ControlPlane, Need::Postgres, Need::Lab(Browser::prepare)],
        run: Run::WaitingTarget,
    },
    Suite { name: "manual", needs: &[Need::ControlPlane, Need::Programs(&["kubectl"])], run: Run::Target },
    Suite {
        name: "package",
        needs: &[Need::Lab(dist::prepare), Need::ControlPlane],
        run: Run::Task(dist::check),
    },
    Suite { name: "soak", needs: &[Need::ControlPlane, Need::Postgres], run: Run::Task(soak::short) },
    Suite {
        name: "demo",
        needs: &[Need::ControlPlane],
        run: Run::Task(|| demo::run().and_then(|()| demo::rehearse())),
    },
];

/// The named suites, or all of them given no names. The error is a name that no suite has.
pub fn select<'a>(names: &[&'a str]) -> Result<Vec<&'static Suite>, &'a str> {
    if names.is_empty() {
        return Ok(ALL.iter().collect());
    }
    names.iter().map(|name| ALL.iter().find(|suite| suite.name == *name).ok_or(*name)).collect()
}

impl Suite {
    /// One that runs `aside` of another keeps its output until it ends.
    pub fn run(&self, aside: bool) -> Result<()> {
        let test = if aside { cargo::test_quietly } else { cargo::test };
        match self.run {
            Run::Target | Run::Beside => test(&["--test", self.name]),
            Run::WaitingTarget => test(&["--test", self.name, "--", "--test-threads=4"]),
            Run::Task(task) => task(),
        }
    }
}

/// The chart's pods are run as their own user, in a root directory of their own.
fn chroot() -> Result<()> {
    let mut unshare = std::process::Command::new("unshare");
    let tried = nodeherd_lab::output(unshare.args(["--root=/", "--setuid=65532", "--setgid=65532", "true"]));
    tried.map(drop).map_err(|error| error.context("running the chart's pods needs root"))
}

fn lua() -> Result<()> {
    nodeherd_lab::tools::lua().map(drop)
}

fn promtool() -> Result<()> {
    nodeherd_lab::tools::promtool().map(drop)
}

fn fmt() -> Result<()> {
    cargo::run(&["fmt", "--all", "--check"])
}

fn unit() -> Result<()> {
    let targets = cargo::test_targets()?;
    let mut filter = vec!["--lib", "--bins"];
    for target in targets.iter().filter(|target| target.package != "nodeherd") {
        filter.extend(["--test", &target.name]);
    }
    // Cargo will not run doc tests together with other targets.
    cargo::test(&filter).and(cargo::test(&["--doc"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_test_target_of_the_binary_has_a_suite() -> Result<()> {
        for target in cargo::test_targets()?.iter().filter(|target| target.package == "nodeherd") {
            let listed =
                ALL.iter().any(|suite| suite.name == target.name && !matches!(suite.run, Run::Task(_)));
            assert!(listed, "nothing runs the test target `{}`: add it to xtask/src/suites.rs", target.name);
        }
        Ok(())
    }

    /// Cargo selects targets by name alone, so a namesake would run a whole suite twice.
    #[test]
    fn no_other_crate_has_a_test_target_with_a_suites_name() -> Result<()> {
        for target in cargo::test_targets()?.iter().filter(|target| target.package != "nodeherd") {
            assert!(
                ALL.iter().all(|suite| suite.name != target.name),
                "rename `{}` of {}",
                target.name,
                target.package
            );
        }
        Ok(())
    }
}
