//! An LXD cluster, and a nodeherd that has its members as hosts, each with the same groups.

use anyhow::Result;
use nodeherd_lab::{LxdHosts, Process, output};
use reqwest::Method;
use serde_json::json;

use crate::bench::load::{Endpoint, Request};
use crate::bench::product::Product;

pub const GROUPS: &str = "/1.0/cluster/groups";
pub const MEMBERS: [&str; 3] = ["h1", "h2", "h3"];

/// A server under measurement.
pub struct Subject {
    pub name: &'static str,
    pub api: Endpoint,
    /// Every process that works on a request.
    pub pids: Vec<u32>,
}

pub struct Servers {
    pub lxd: Subject,
    pub nodeherd: Subject,
    server: Process,
    _lab: LxdHosts,
}

/// The hosts of `group-INDEX`: one, two or all three.
pub fn members(index: usize) -> &'static [&'static str] {
    &MEMBERS[index % MEMBERS.len()..]
}

impl Servers {
    pub fn start(product: &Product, groups: usize) -> Result<Self> {
        eprintln!("starting an LXD cluster and nodeherd");
        let lab = LxdHosts::cluster(MEMBERS.len())?;
        let (server, api) = product.serve_among(&lab, &[])?;
        let mut token = Some(lab.trust_token(1)?);
        for member in MEMBERS {
            let mut add = product.command(&["host", "add", member, "--member", member, "--url", &lab.url(1)]);
            output(add.args(token.take().map(|token| format!("--token={token}"))))?;
        }
        let nodeherd = Subject { name: "nodeherd", api, pids: vec![server.pid()] };
        // The first member leads the database, so asking it costs LXD the least.
        let api = Endpoint::on_socket(lab.dir().join("h1/unix.socket"));
        let lxd = Subject { name: "LXD", api, pids: lab.daemon_pids()? };

        eprintln!("making {groups} groups in each");
        for api in [&lxd.api, &nodeherd.api] {
            for index in 1..groups {
                let name = format!("group-{index}");
                let group =
                    json!({"name": name, "description": "Hosts of one kind", "members": members(index)});
                api.bytes(Request::json(Method::POST, GROUPS, &group, 201))?;
            }
        }
        Ok(Self { lxd, nodeherd, server, _lab: lab })
    }

    /// Does `work` on `subject`. If that is LXD, nodeherd is suspended: its health checks cost LXD CPU.
    pub fn alone<T>(&self, subject: &Subject, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if subject.pids.contains(&self.server.pid()) {
            return work();
        }
        self.server.signal("STOP")?;
        let outcome = work();
        self.server.signal("CONT")?;
        outcome
    }
}
