//! The planner and the tracker, with no cluster.

mod adopt;
mod distributions;
mod drains;
mod gate;
mod gentle;
mod history;
mod holds;
mod membership;
mod operations;
mod ownership;
mod pacing;
mod pods;
mod properties;
mod release;
mod rig;
mod tracker;
mod validation;
mod world;
