//! What a plan does to pods. These tests leave pods behind, so none shares a control plane.

mod blind;
mod cases;
mod commands;
mod dice;
mod differential;
mod room;
mod scheduler;
