//! Hosts that cannot run an instance, or are short of room for it.

use nodeherd_core::hosts::Project;
use nodeherd_core::hosts::fit::{Capabilities, Fit, Fits, Requirements, limits_in};
use nodeherd_core::hosts::placement::{Load, Placement};
use serde_json::{Value, json};

use crate::fixture::fleet;

fn fit(request: &Value) -> Fit {
    let profile = json!({
        "config": {"limits.memory": "1GiB"},
        "devices": {"root": {"type": "disk", "path": "/", "pool": "default"}},
    });
    let host = Capabilities {
        architectures: vec!["x86_64".into(), "i686".into()],
        drivers: "lxc".into(),

        free_memory: Some(2 << 30),
        free_disk: Some(10_000_000_000),
        ..Capabilities::default()
    };
    Requirements::new(request, &[profile]).fit(&host)
}

#[test]
fn each_thing_that_a_host_lacks_is_named() {
    let disk =
        |size| json!({"devices": {"root": {"type": "disk", "path": "/", "pool": "default", "size": size}}});
    for (request, expected) in [
        (json!({"architecture": "i686"}), Fit::Fits),
        (
            json!({"architecture": "aarch64"}),
            Fit::Unfit("it does not run the architecture \"aarch64\"".into()),
        ),
        (json!({"type": "virtual-machine"}), Fit::Unfit("it runs no virtual machines".into())),
        (json!({"config": {"limits.memory": "2GiB"}}), Fit::Fits),
        (json!({"config": {"limits.memory": "90%"}}), Fit::Fits),
        (
            json!({"config": {"limits.memory": "3GB"}}),
            Fit::Short("it has less than 3GB of memory free".into()),
        ),
        (disk("10GB"), Fit::Fits),
        (disk("10GiB"), Fit::Short("it has less than 10GiB free in the pool \"default\"".into())),
    ] {
        assert_eq!(fit(&request), expected, "{request}");
    }
}

#[test]
fn a_host_that_says_nothing_of_itself_is_not_passed_over() {
    let request =
        json!({"architecture": "riscv64", "type": "virtual-machine", "config": {"limits.memory": "1TiB"}});
    assert_eq!(Requirements::new(&request, &[]).fit(&Capabilities::default()), Fit::Fits);
}

#[test]
fn a_host_that_is_short_comes_last_and_one_that_is_unfit_never() {
    let fleet = fleet();
    let project = Project::default();
    let ids: Vec<_> = fleet.hosts.keys().copied().collect();
    let load: Load = ids.iter().copied().zip([0, 1, 9]).collect();
    let choose = |each: [&Fit; 3]| {
        let fits: Fits = ids.iter().copied().zip(each.map(Fit::clone)).collect();
        let placement = Placement::new(&fleet, &project, "", true).unwrap();
        placement.knowing(&fits).explain(&load).chosen.map_err(|problem| problem.message)
    };
    let short = &Fit::Short("little memory".into());
    let no_vms = &Fit::Unfit("no VMs".into());
    assert_eq!(choose([no_vms, short, &Fit::Fits]).unwrap(), "h3");
    assert_eq!(choose([no_vms, short, short]).unwrap(), "h2");
    let refusal = choose([no_vms, &Fit::Unfit("no pool".into()), no_vms]).unwrap_err();
    assert_eq!(refusal, "no host can take the instance: h1, h3: no VMs; h2: no pool");
}

#[test]
fn a_host_is_full_once_the_instance_would_take_its_project_past_a_limit() {
    let request = json!({"config": {"limits.memory": "1GiB", "limits.cpu": "0-3"}});
    let fit = |limit: (&str, &str), used| {
        let limits = limits_in(&[(format!("limits.{}", limit.0), limit.1.into())].into());
        let host = Capabilities { limits, usage: [(limit.0.into(), used)].into(), ..Capabilities::default() };
        Requirements::new(&request, &[]).fit(&host)
    };
    let full = |name| Fit::Full(format!("the project has reached its limits.{name} there"));
    assert_eq!([fit(("instances", "3"), 2), fit(("instances", "3"), 3)], [Fit::Fits, full("instances")]);
    assert_eq!(
        [fit(("memory", "2GiB"), 1 << 30), fit(("memory", "2GB"), 1 << 30)],
        [Fit::Fits, full("memory")]
    );
    assert_eq!([fit(("virtual-machines", "0"), 0), fit(("cpu", "1"), 1)], [Fit::Fits, Fit::Fits]);
}
