//! The binary against real kubelets that run pods.

#[path = "../common/mod.rs"]
mod common;
mod evicting;
mod operating;
mod pods;
