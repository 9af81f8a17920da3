//! The machine planner, against simulated hosts and a simulated cluster.

mod autoscaling;
mod checker;
mod controller;
mod dice;
mod disruptions;
mod formats;
mod healing;
#[path = "../planner/pods.rs"]
mod pods;
mod reality;
mod releasing;
mod rights;
mod rolling;
mod simulation;
mod spreading;
