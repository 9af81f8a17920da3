//! A real Kubernetes API server on loopback, without root and without kubelets.

mod pki;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::json;

use self::pki::Pki;
use crate::command::without_proxy;
use crate::{Kube, Process, Scratch, free_port, output, secret, tools};

/// etcd and kube-apiserver, with Node and RBAC authorization and NodeRestriction.
///
/// There is no controller manager: nothing evicts pods, collects garbage or marks Nodes as lost.
pub struct ControlPlane {
    url: String,
    admin_token: String,
    kubeconfig: PathBuf,
    api: Kube,
    pki: Pki,
    flags: Vec<String>,
    // Fields drop in order: clients before their servers, and the directory last.
    _scheduler: Option<Process>,
    apiserver: Mutex<Process>,
    _etcd: Process,
    dir: Scratch,
}

/// The options of a [`ControlPlane`].
#[derive(Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    scheduler: bool,
    flags: Vec<String>,
}

impl ControlPlaneBuilder {
    /// Also runs kube-scheduler. Pods get a `spec.nodeName`, and stay Pending.
    pub fn scheduler(mut self, scheduler: bool) -> Self {
        self.scheduler = scheduler;
        self
    }

    /// Passes one more flag to kube-apiserver.
    pub fn apiserver_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Starts the control plane and returns once it serves.
    pub fn start(self) -> Result<ControlPlane> {
        let dir = Scratch::new("control-plane")?;
        let port = free_port()?;
        let url = format!("https://127.0.0.1:{port}");
        let pki = Pki::new(dir.path(), &url)?;
        let kubeconfig = pki.kubeconfig_for("admin", &["system:masters"])?;
        let admin_token = secret::random();
        fs::write(dir.join("tokens.csv"), format!("{admin_token},admin,admin,system:masters\n"))?;
        let api = Kube::from_kubeconfig(&kubeconfig)?;

        let (etcd, etcd_port) = programs::etcd(dir.path())?;
        let mut flags =
            vec![format!("--secure-port={port}"), format!("--etcd-servers=http://127.0.0.1:{etcd_port}")];
        flags.extend(self.flags);
        let apiserver = Mutex::new(programs::apiserver(dir.path(), &flags, &api)?);
        // Pods are refused without this account, which a controller manager would have made.
        api.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "default"}}))?;
        let scheduler = self.scheduler.then(|| programs::scheduler(dir.path(), &kubeconfig)).transpose()?;
        Ok(ControlPlane {
            url,
            admin_token,
            kubeconfig,
            api,
            pki,
            flags,
            _scheduler: scheduler,
            apiserver,
            _etcd: etcd,
            dir,
        })
    }
}

impl ControlPlane {
    /// Starts etcd and kube-apiserver.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// For a control plane with options.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// An admin's kubeconfig. It is JSON, its context is `lab`, and it names certificates by path.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// `https://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where the certificates and logs are. Tests may add files of their own.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The authority that signed the server's certificate.
    pub fn ca_pem(&self) -> &str {
        self.pki.ca_pem()
    }

    /// A bearer token with an admin's rights.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    /// A client with an admin's rights.
    pub fn api(&self) -> &Kube {
        &self.api
    }

    /// A new kubeconfig whose client certificate names `user` and `groups`.
    ///
    /// # Panics
    /// Given more than two groups, or if the lab's directory cannot be written.
    pub fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> PathBuf {
        self.pki.kubeconfig_for(user, groups).expect("cannot make a kubeconfig")
    }

    /// A new kubeconfig that sends a bearer token.
    ///
    /// # Panics
    /// If the lab's directory cannot be written.
    pub fn kubeconfig_with_token(&self, token: &str) -> PathBuf {
        self.pki.kubeconfig_with_token(token).expect("cannot make a kubeconfig")
    }

    /// Kills the API server, and returns once a new one serves the same data on the same port.
    pub fn restart_apiserver(&self) -> Result<()> {
        let mut apiserver = self.apiserver();
        apiserver.stop();
        *apiserver = programs::apiserver(self.dir(), &self.flags, &self.api)?;
        Ok(())
    }

    /// Kills the API server, until [`restart_apiserver`](Self::restart_apiserver).
    pub fn kill_apiserver(&self) {
        self.apiserver().stop();
    }

    /// Freezes the API server: connections are accepted and never answered.
    pub fn pause_apiserver(&self) -> Result<()> {
        self.apiserver().signal("STOP")
    }

    /// Undoes [`pause_apiserver`](Self::pause_apiserver).
    pub fn resume_apiserver(&self) -> Result<()> {
        self.apiserver().signal("CONT")
    }

    /// The API server's pid, for [`cpu_time`](crate::cpu_time).
    pub fn apiserver_pid(&self) -> u32 {
        self.apiserver().pid()
    }

    /// Runs kubectl as an admin and returns what it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        let mut kubectl = without_proxy(Command::new(tools::program("kubectl")?));
        kubectl.arg("--kubeconfig").arg(&self.kubeconfig).arg("--cache-dir").arg(self.dir.join("cache"));
        output(kubectl.args(args))
    }

    fn apiserver(&self) -> MutexGuard<'_, Process> {
        self.apiserver.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
