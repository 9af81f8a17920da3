//! `bench servers`: what a group of OpenStack servers costs its cloud while nothing changes.

use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodeherd_lab::stub::Stub;
use nodeherd_lab::{ControlPlane, Joiner, OpenStack, output};
use serde_json::json;

use super::product::Product;
use super::report::{Report, Target};
use super::stats::real;

/// The pause between two passes at rest, as the manual gives it.
const PERIOD: u64 = 30;
/// The lab's Nova gives so many servers on a page.
const PAGE: usize = 25;
const LISTING: &str = "GET /v2.1/servers/detail";
const NONE: Target = Target::AtMost(0.0);

#[derive(clap::Args)]
pub struct Args {
    /// The size of the group
    #[arg(long, default_value = "200", value_name = "N")]
    servers: NonZeroUsize,

    /// The length of the rest, in periods of 30 s
    #[arg(long, default_value = "4", value_name = "N")]
    periods: NonZeroU64,
}

impl Args {
    pub fn run(self, product: &Product) -> Result<Report> {
        let servers = self.servers.get();
        let periods = self.periods.get();
        eprintln!("starting Keystone, Nova and a control plane");
        let cloud = OpenStack::keystone_and_nova()?;
        let cluster = ControlPlane::start()?;
        let joiner = Joiner::new(cluster.api())?;
        let url = cloud.nova_url().to_owned();
        let nova =
            Stub::start(move |request| request.forward(&url).filter(|reply| joiner.notice(reply).is_ok()))?;
        let keystone = Stub::relay(cloud.auth_url())?;
        let mut login = cloud.login("demo", "demo");
        login["auth"]["auth_url"] = json!(keystone.url());
        login["compute_endpoint_override"] = json!(nova.url());
        fs::write(product.file("clouds.yaml"), json!({"clouds": {"lab": login}}).to_string())?;
        let apply = |size| {
            fs::write(product.file("servers.yaml"), objects(&cluster, size))?;
            output(
                product.command(&["apply", "--yes", "--timeout=600", "-f"]).arg(product.file("servers.yaml")),
            )
        };

        eprintln!("making a server, and adopting {} copies of it", servers - 1);
        apply(1)?;
        let nodes = cluster.api().nodes()?;
        let first =
            nodes.first().and_then(|node| node["metadata"]["name"].as_str()).context("no Node joined")?;
        let copies: Vec<_> = (1..servers).map(|number| format!("web-{number:012}")).collect();
        cloud.copy_server(first, &copies)?;
        copies.iter().try_for_each(|name| cluster.api().add_node(name, &[]).map(drop))?;
        // A server that found the stored size of 1 would delete the copies.
        fs::remove_dir_all(product.file("data"))?;
        let server = product.serve(|command| command)?;
        apply(servers)?;
        // The first server, and its server group.
        let made = nova.requests().iter().filter(|request| request.method != "GET").count();
        ensure!(made == 2, "{made} writes to Nova, so the copies were not adopted as they are");

        eprintln!("resting for {} s", periods * PERIOD);
        let before = (nova.requests().len(), keystone.requests().len(), cluster.api().node_writes()?);
        sleep(Duration::from_secs(periods * PERIOD));
        let mut requests = nova.requests().split_off(before.0);
        let sign_ins = keystone.requests().len() - before.1;
        let node_writes = cluster.api().node_writes()? - before.2;
        let writes = requests.extract_if(.., |request| request.method != "GET").count();
        let others = requests.extract_if(.., |request| !request.line().starts_with(LISTING)).count();
        let listings: Vec<_> = requests.chunk_by(|_, next| next.line() != LISTING).map(<[_]>::len).collect();
        let begun = requests.iter().filter(|request| request.line() == LISTING).count();
        ensure!(begun > 0, "the servers were never listed:\n{}", server.process.log());

        let mut report = Report::new("servers");
        let mut check = |measure: &str, figure, target| {
            report.check(
                &format!("{servers} servers at rest for {} s: {measure}", periods * PERIOD),
                figure,
                "",
                target,
            );
        };
        check("listings", real(begun), Target::AtMost(real(periods)));
        // Nova links a full page to a next one, even if that is empty.
        check(
            "pages of a listing",
            real(listings.into_iter().max().unwrap_or(0)),
            Target::AtMost(real(servers / PAGE + 1)),
        );
        check("other reads", real(others), NONE);
        check("writes to Nova", real(writes), NONE);
        check("writes to Nodes", real(node_writes), NONE);
        check("sign-ins", real(sign_ins), NONE);
        report.note(format!(
            "Relays in front of the real Nova and Keystone count the requests. A page holds {PAGE} servers."
        ));
        report.note("nodeherd made one server, and adopted copies of it that were put in Nova's database.");
        Ok(report)
    }
}

fn objects(cluster: &ControlPlane, servers: usize) -> String {
    let object = |kind, name, spec| json!({"apiVersion": "nodeherd.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let driver = json!({"openstack": {"cloudsFile": "clouds.yaml", "cloud": "lab", "networks": [OpenStack::NETWORK_ID]}});
    let group = json!({
        "cluster": "cloud", "nodeCount": servers, "flavorId": OpenStack::FLAVOR_ID, "imageId": OpenStack::IMAGE_ID,
        "nodeLabels": {"example.com/pool": "web"}, "machineLabels": [{"name": "cost/centre", "value": "7"}],
    });
    let cluster = object("Cluster", "cloud", json!({"kubeconfig": cluster.kubeconfig(), "driver": driver}));
    format!("{cluster}\n---\n{}\n", object("NodeGroup", "web", group))
}
