//! Planning a roll of a large group. It is a pure function, so it is called in this process.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use nodeherd_core::edit::{self, Registration};
use nodeherd_core::hosts::placement::Load;
use nodeherd_core::hosts::{DEFAULT_PROJECT, Endpoint, Fleet};
use nodeherd_core::machine::{
    MachineFate, MachineListing, MachineListings, Marks, ObservedMachine, PlannerInput, Power, StepHistory,
    Template,
};
use nodeherd_core::model::cluster::{ClusterState, Secret};
use nodeherd_core::model::machine::{HostOrRegion, ProviderScope};
use nodeherd_core::model::machine_name::{Namer, group_mark};
use nodeherd_core::model::name::Name;
use nodeherd_core::model::node::{Node, Readiness};
use serde_json::json;

use super::report::{Report, Target};
use super::stats::{median, millis, percentile};

const PLAN_MS: Target = Target::Under(50.0);
const HOSTS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The size of the group
    #[arg(long, default_value_t = 5000)]
    machines: usize,

    /// How often each case is timed
    #[arg(long, default_value_t = 50)]
    rounds: usize,
}

/// A group of the image `old`, all of whose machines serve.
struct Herd {
    state: ClusterState,
    fleet: Fleet,
    listings: MachineListings,
    nodes: Vec<Node>,
}

fn declare(state: &mut ClusterState, name: &Name, image: &str, size: usize) -> Result<()> {
    let labels: serde_json::Map<_, _> =
        (0..10).map(|index| (format!("example.com/key-{index}"), json!("value"))).collect();
    let rollout = json!({"max_surge": "10%", "max_unavailable": "10%"});
    let spec = json!({"driver": {"lxd": {}}, "image_id": image, "node_count": size, "node_labels": labels, "rollout": rollout});
    edit::put_group(state, name, serde_json::from_value(spec)?, Timestamp::now());
    Ok(())
}

fn herd(name: &Name, size: usize) -> Result<Herd> {
    let now = Timestamp::now();
    let uid = "cluster".to_owned();
    let uuid = String::new();
    let api_address = String::new();
    let kubeconfig = Secret::new("");
    let mut state =
        edit::register(Registration { uuid, name: name.clone(), uid, api_address, kubeconfig }, now);
    declare(&mut state, name, "old", size)?;
    let template = Template::new(&state, &state.groups[name]).context("the group has no template")?;
    let mut fleet = Fleet::default();
    for host in (0..HOSTS).map(|index| format!("host-{index}")) {
        let endpoint = Endpoint { fingerprint: host.clone(), ..Endpoint::default() };
        fleet.add_host(&host, endpoint, String::new()).map_err(|problem| anyhow!("{problem}"))?;
    }
    let mut listing = MachineListing {
        at: now,
        reached: fleet.hosts.keys().copied().map(HostOrRegion::Host).collect(),
        ..MachineListing::default()
    };
    let namer = Namer::new(&template.cluster, name);
    let mut nodes = Vec::new();
    for (index, location) in listing.reached.iter().cycle().take(size).cloned().enumerate() {
        let machine = namer.name(&index.to_string()).to_string();
        nodes.push(Node {
            name: machine.clone(),
            provider_id: format!("nodeherd:///{machine}"),
            readiness: Readiness::Ready,
            owned: Some(String::new()),
            ..Node::default()
        });
        let keys =
            template.metadata.keys().map(|key| nodeherd_core::machine::metadata::key_mark(key)).collect();
        let cluster = template.cluster.clone();
        let revision = template.revision.clone();
        let marks = Marks { cluster, group: group_mark(name), machine, revision, keys };
        let power = Power::Running;
        let metadata = template.metadata.clone();
        listing.machines.push(ObservedMachine {
            host_id: None,
            marks,
            location,
            zone: None,
            id: None,
            created_at: now,
            power,
            metadata,
        });
    }
    let listings = [(ProviderScope::Lxd(DEFAULT_PROJECT.into()), listing)].into();
    PlannerInput::new(&listings, &nodes, &fleet, &StepHistory::default(), now).plan(
        &mut state,
        Load::new(),
        "",
    );
    for name in state.machines.clone().keys() {
        state.change_machine(name, |machine| machine.has_token = false);
    }
    Ok(Herd { state, fleet, listings, nodes })
}

impl Args {
    pub fn run(&self) -> Result<Report> {
        let name = "workers".parse()?;
        let step_history = StepHistory::default();
        let size = self.machines;
        let Herd { state, fleet, listings, nodes } = herd(&name, size)?;
        let mut rolling = state.clone();
        declare(&mut rolling, &name, "new", size)?;
        let world = || {
            PlannerInput::new(
                black_box(&listings),
                black_box(&nodes),
                &fleet,
                &step_history,
                Timestamp::now(),
            )
        };
        let leaving = |state: &ClusterState| {
            let mut after = state.clone();
            let pass = world().plan(&mut after, Load::new(), "seed");
            (
                pass.steps.is_empty(),
                after.machines.values().filter(|machine| machine.leaving.is_some()).count(),
            )
        };
        let replaced = || {
            world()
                .forecast(&rolling)
                .iter()
                .filter(|forecast| forecast.fate == MachineFate::Replace)
                .map(|forecast| forecast.count)
                .sum::<usize>()
        };
        let cases: [(&str, &dyn Fn() -> bool); 3] = [
            ("The first pass of a roll", &|| leaving(&rolling) == (false, size / 10)),
            ("The whole roll, for `plan`", &|| size == replaced()),
            ("A pass at rest", &|| leaving(&state) == (true, 0)),
        ];
        let mut report = Report::new("roll");
        for (case, is_right) in cases {
            let mut times = Vec::new();
            for _ in 0..self.rounds {
                let start = Instant::now();
                ensure!(is_right(), "{case}: the planner's answer is wrong");
                times.push(millis(start.elapsed()));
            }
            report.figure(&format!("{case}, {size} machines: median"), median(times.iter().copied()), " ms");
            report.check(
                &format!("{case}, {size} machines: slowest"),
                percentile(times, 100),
                " ms",
                PLAN_MS,
            );
        }
        report.note(format!(
            "Timed {} times in the benchmark's own process, without the store or any driver. The group has ten labels, \
             {HOSTS} hosts, and 10% each of surge and unavailable machines.",
            self.rounds
        ));
        Ok(report)
    }
}
