//! What the Nodes of one review share.

use std::collections::BTreeSet;

use super::budget::Budgets;
use super::progress::Operations;
use crate::model::name::{Name, Owner};

/// What earlier Nodes of a review leave for later ones.
pub(super) struct Pass<'a> {
    pub budgets: Budgets,
    pub operations: Operations<'a>,
    /// The groups with a drain that has timed out, and its owner. That owner starts no other there.
    pub timed_out: BTreeSet<(Name, Option<Owner>)>,
}
