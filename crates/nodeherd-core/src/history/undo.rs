//! Going back to an earlier revision.

use super::{Definition, Revision};
use crate::model::problem::{Kind, Problem};
use crate::model::spec::GroupSpec;

impl Definition {
    /// What an undo declares. A size follows the load and not the calendar, so a group keeps its own.
    #[must_use]
    pub fn without_size(&self) -> Self {
        match self {
            Self::Group(spec) => {
                Self::Group(Box::new(GroupSpec { node_count: None, ..GroupSpec::clone(spec) }))
            }
            Self::Rule(_) | Self::Operation(_) => self.clone(),
        }
    }

    fn is_valid(&self) -> bool {
        !matches!(self, Self::Group(spec) if !spec.malformed_labels.is_empty())
    }
}

/// The revision that an undo goes back to, of `all`, oldest first: the one numbered `to`, or else the
/// latest that could be in force and differs from the present one in more than its size.
pub fn undo_target(all: &[Revision], to: Option<u64>) -> Result<(u64, Definition), Problem> {
    let refused = |message: String| Err(Problem::new(Kind::Invalid, message));
    let (Some(first), Some(last)) = (all.first(), all.last()) else {
        return refused("it has no revisions".into());
    };
    let present = last.definition.as_ref().map(Definition::without_size);
    let is_target = |revision: &&Revision| match (to, &revision.definition) {
        (Some(number), _) => revision.number == number,
        (None, Some(definition)) => definition.is_valid() && Some(definition.without_size()) != present,
        (None, None) => false,
    };
    match (all.iter().rev().find(is_target), to) {
        (Some(Revision { number, definition: Some(definition), .. }), _) if definition.is_valid() => {
            Ok((*number, if present.is_some() { definition.without_size() } else { definition.clone() }))
        }
        (Some(Revision { number, definition: Some(_), .. }), _) => {
            refused(format!("revision {number} has a malformed label, and was never in force"))
        }
        (Some(Revision { number, .. }), _) => {
            refused(format!("revision {number} is its deletion; to go back to that, delete it"))
        }
        (None, Some(number)) => Err(Problem::new(
            Kind::Missing,
            format!("revision {number} is not stored; those from {} to {} are", first.number, last.number),
        )),
        (None, None) => refused(
            "no earlier revision differs from the present one; to undo its creation, delete it".into(),
        ),
    }
}
