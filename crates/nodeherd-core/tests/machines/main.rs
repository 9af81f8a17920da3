//! The machine planner, against simulated hosts and a simulated cluster.

mod checker;
mod controller;
mod dice;
mod formats;
mod healing;
mod reality;
mod releasing;
mod rights;
mod rolling;
mod simulation;
