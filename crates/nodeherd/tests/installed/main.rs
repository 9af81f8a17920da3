//! The chart and the image on real kubelets, driven by helm and kubectl alone.
//!
//! The lab has no pod network, so the pods use their nodes'.

#[path = "../common/mod.rs"]
mod common;
mod life;
mod rights;
mod site;
