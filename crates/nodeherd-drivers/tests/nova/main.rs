//! The OpenStack client against a stub, for all that the lab's real services cannot be made to do.

mod clouds;
mod fake;
mod names;
mod requests;
mod server_groups;
mod tags;
