//! `key`, `backup`, `restore` and `doctor`, against a real API server and both databases.

mod backups;
#[path = "../common/mod.rs"]
mod common;
mod doctor;
mod doctor_admission;
mod doctor_drivers;
mod keys;
mod site;
