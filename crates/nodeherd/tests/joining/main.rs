//! Groups that make machines on real LXD hosts, with real cloud-init, kubeadm and kubelets.

#[path = "../common/mod.rs"]
mod common;
mod site;

mod asking;
mod autoscaling;
mod failures;
mod life;
mod rebooting;
mod releasing;
mod spreading;
mod tenants;
