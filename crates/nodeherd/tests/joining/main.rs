//! Groups that make machines on real LXD hosts, with real cloud-init, kubeadm and kubelets.

mod asking;
mod autoscaling;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod life;
mod rebooting;
mod releasing;
mod site;
mod spreading;
mod tenants;
