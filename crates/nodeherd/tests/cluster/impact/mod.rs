//! What a plan does to pods. These tests leave pods behind, so none shares a control plane.

mod blind;
mod commands;
mod scheduler;
