//! What a change does to pods, with no cluster.

mod budgets;
mod daemon_sets;
mod evictions;
mod holds;
mod machines;
mod room;
mod samples;
mod size;
mod stranding;
mod templates;
mod town;
#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "../planner/world.rs"]
mod world;
