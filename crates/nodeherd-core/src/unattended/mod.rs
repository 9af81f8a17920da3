//! Files that a server keeps in force with nobody watching.
//!
//! ```text
//! files --damage--> refused
//!       --resolve--> Proposal --holds--> held, until an approval --> in force, and Managed
//! ```

mod hold;
mod managed;
mod strandings;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

pub use self::hold::{Hazard, Hold};
pub use self::managed::Managed;
pub use self::strandings::Strandings;
use crate::input::{Input, MemberInput};
use crate::name::{Name, Owner};
use crate::sparse::set_fields;
use crate::spec::{ClusterSpec, Declared, GroupSpec, RuleSpec};
use crate::text::digest;

/// The annotation by which an object approves changes: codes that `plan` prints, joined by commas.
pub const APPROVE: &str = "nodeherd.io/approve";

/// The codes in one such annotation.
pub type Approvals = BTreeSet<String>;

/// One group or rule, as an approval knows it.
#[derive(Debug, Clone)]
struct Declaration {
    digest: String,
    /// Whether groups decide which Nodes it reaches.
    rests_on_groups: bool,
    /// For a rule, the labels of the groups that it names.
    groups: Option<BTreeSet<String>>,
    approvals: Approvals,
}

/// What an input declares for one cluster. Nothing here comes from a store, so a CI runner and a
/// server that read the same files agree on it.
#[derive(Debug, Clone, Default)]
pub struct Declarations {
    objects: BTreeMap<Owner, Declaration>,
    /// A hash of the cluster's own settings, if they are declared.
    cluster: Option<String>,
    prunes: bool,
    /// The approvals of all objects, since one that is dropped can carry none.
    all_approvals: Approvals,
}

impl Declarations {
    /// Takes note of the `members` that `input` has for a cluster.
    pub(crate) fn new(input: &Input, cluster: &Name, members: &[&MemberInput]) -> Self {
        let objects = members.iter().map(|member| {
            let (fields, groups) = match &member.declared {
                Declared::Group(_, spec) => (set_fields(&**spec, &GroupSpec::default()), None),
                Declared::Rule(_, spec) => {
                    let groups: BTreeSet<_> =
                        spec.groups.iter().map(|it| it.label_value().to_string()).collect();
                    (set_fields(spec, &RuleSpec::default()), Some(groups))
                }
            };
            let rests_on_groups = groups.as_ref().is_none_or(|it| !it.is_empty());
            let approvals = input.approvals.get(&member.index).cloned().unwrap_or_default();
            let digest = digest(&json!(fields).to_string(), 32);
            (member.declared.owner(), Declaration { digest, rests_on_groups, groups, approvals })
        });
        Self {
            objects: objects.collect(),
            cluster: (input.clusters.iter().find(|declared| declared.name == *cluster)).map(|it| {
                digest(&json!([it.project, set_fields(&it.spec, &ClusterSpec::default())]).to_string(), 32)
            }),
            prunes: input.prune,
            all_approvals: input.approvals.values().flatten().cloned().collect(),
        }
    }

    fn approves(&self, owner: &Owner, code: &str) -> bool {
        self.objects.get(owner).map_or(&self.all_approvals, |own| &own.approvals).contains(code)
    }

    /// A hash of it all, but for the approvals.
    pub fn digest(&self) -> String {
        let each: Vec<_> = self.objects.iter().map(|(owner, object)| (owner, &object.digest)).collect();
        digest(&json!([self.cluster, each]).to_string(), 32)
    }
}

/// How a server's files stand.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reading {
    /// A hash of all objects that were last judged, however they are spread over files. If the
    /// files are faulty by themselves, it is a hash of their text.
    pub digest: String,
    /// The same for each file.
    pub file_digests: Vec<String>,
    /// What came of them.
    pub verdict: Verdict,
}

/// What came of some files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Verdict {
    /// They have yet to be read.
    #[default]
    Unread,
    /// They are stored, for these clusters.
    InForce(Vec<Name>),
    /// They wait for approvals.
    Held(String),
    /// They are wrong.
    Refused(String),
    /// A cluster or the store is in the way. They are tried again.
    Failing(String),
}

/// Why a file that parses still looks like an accident, given its text when it was last in force.
///
/// A cut at the end of a line cannot be told from an edit, and is left to the holds.
pub fn damage(before: Option<&[u8]>, now: &[u8], prune: bool) -> Option<&'static str> {
    let is_blank = |text: &[u8]| crate::encoding::text_of(text).trim().is_empty();
    if is_blank(now) {
        let had_text = before.is_some_and(|before| !is_blank(before));
        return (had_text || prune).then_some("it is empty; if its objects are meant to go, delete the file");
    }
    let rest = before?.strip_prefix(now)?;
    let is_mid_line = !now.ends_with(b"\n") && !rest.starts_with(b"\n") && !rest.starts_with(b"\r");
    (is_mid_line && rest.ends_with(b"\n"))
        .then_some("it is cut off in the middle of a line; if that is meant, end it with a line break")
}

#[cfg(test)]
mod tests {
    use super::damage;

    #[test]
    fn a_cut_within_a_line_is_damage_and_an_edit_of_the_last_line_is_not() {
        let is_damaged =
            |before: &str, now: &str| damage(Some(before.as_bytes()), now.as_bytes(), false).is_some();
        assert!(is_damaged("a: v10\nb: c\n", "a: v1"));
        assert!(is_damaged("a: v10\n", " \r\n"));
        assert!(!is_damaged("a: v10\n", "a: v1\n"));
        assert!(!is_damaged("a: v10", "a: v1"));
        assert!(!is_damaged("a: v10\r\n", "a: v10"));
        assert!(!is_damaged("a: v10\nb: c\n", "a: v10\n"));
    }

    #[test]
    fn a_file_that_was_never_anything_but_empty_matters_only_to_a_server_that_prunes() {
        assert!(damage(None, b"", false).is_none());
        assert!(damage(None, b"", true).is_some());
    }
}
