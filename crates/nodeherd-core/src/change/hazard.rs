//! What a change can do that needs someone's agreement, and the code that approves it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::input::Declarations;
use crate::model::hold::HazardKind;
use crate::model::keys::Key;
use crate::model::name::{Name, Owner};
use crate::model::text::{count, digest, some_of};

/// What makes a change dangerous.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hazard {
    /// Existing Nodes get this `NoExecute` taint, with this value.
    Evicts(Key, String),
    /// This taint comes off more than half of a group.
    Untaints(Key),
    /// A new group matches the Nodes of this one, which the files lack, or makes machines as it did.
    Renames(Name),
    /// So many machines are deleted.
    Deletes(usize),
    /// Machines are deleted, and others take their place.
    Rolls,
    /// These workloads are left with no Node that fits them.
    Strands(Vec<String>),
    /// The pods of these workloads are not sure of a place.
    MayStrand(Vec<String>),
    /// These DaemonSets no longer select some Nodes, so their pods there are deleted.
    RemovesDaemons(Vec<String>),
    /// Someone else's value of this key is replaced.
    Overwrites(Key),
    /// This key goes back to what an outdated store has, after a change by the named author.
    Undoes(Key, String),
    /// Nodes are taken from this group, which still matches them.
    Moves(Name),
    /// This operation, of which the words say what it does, starts on Nodes.
    Runs(Name, String),
    /// A command that is running is killed.
    Interrupts,
    /// What happens to pods cannot be told, for this reason.
    Unknown(String),
}

/// The Nodes that one hazard reaches, and the labels of the groups that they leave and join.
#[derive(Default)]
pub(super) struct Reach {
    pub nodes: Vec<String>,
    /// How many more it reaches, which are for Cluster API to choose.
    pub unnamed: usize,
    pub groups: BTreeSet<String>,
}

pub(super) type Found = BTreeMap<(Owner, Hazard), Reach>;

/// One hazard of one object's change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Harm {
    /// The group or rule for whose sake it is done.
    pub owner: Owner,
    /// What kind of harm it is.
    pub kind: HazardKind,
    /// What the change does, as a sentence.
    pub message: String,
    /// Where it happens.
    pub nodes: Vec<String>,
    /// The code that approves it in files, or nothing if the change does not come from files. It stands for the
    /// hazard, the object's spec, and the specs of the groups that the Nodes move between. It does not stand for the
    /// Nodes, which come and go during a review.
    pub approval: String,
    /// Whether the files have the object. If not, any other can carry the approval.
    pub is_declared: bool,
    /// Whether the files carry the approval.
    pub is_approved: bool,
}

impl Hazard {
    pub fn kind(&self) -> HazardKind {
        match self {
            Self::Evicts(..) | Self::RemovesDaemons(_) => HazardKind::Evict,
            Self::Untaints(_) => HazardKind::Untaint,
            Self::Renames(_) => HazardKind::Rename,
            Self::Deletes(_) => HazardKind::Delete,
            Self::Rolls => HazardKind::Replace,
            Self::Strands(_) | Self::MayStrand(_) => HazardKind::Strand,
            Self::Overwrites(_) | Self::Undoes(..) => HazardKind::Overwrite,
            Self::Moves(_) => HazardKind::Move,
            Self::Runs(..) | Self::Interrupts => HazardKind::Run,
            Self::Unknown(_) => HazardKind::Unknown,
        }
    }

    /// What tells it from others of its kind. Approval codes hash this, so it must not change.
    fn detail(&self) -> String {
        match self {
            Self::Evicts(key, value) => key.with_value(value),
            Self::Untaints(key) | Self::Overwrites(key) | Self::Undoes(key, _) => key.to_string(),
            Self::Renames(name) | Self::Moves(name) | Self::Runs(name, _) => name.to_string(),
            Self::Deletes(machines) => machines.to_string(),
            // Workloads come and go during a review, so they are no part of it.
            Self::Rolls
            | Self::Interrupts
            | Self::Strands(_)
            | Self::MayStrand(_)
            | Self::RemovesDaemons(_)
            | Self::Unknown(_) => String::new(),
        }
    }

    /// What `subject` does to `nodes`.
    fn sentence(&self, subject: &str, nodes: &str) -> String {
        let detail = self.detail();
        match self {
            Self::Evicts(..) => format!("{subject} adds taint {detail} to {nodes}, and so evicts pods"),
            Self::Untaints(_) => {
                format!("{subject} takes taint {detail} off {nodes}, more than half of a group")
            }
            Self::Renames(_) => format!(
                "{subject} is new and stands in for {nodes} of group/{detail}, which is not in the files: that is a rename"
            ),
            Self::Deletes(_) => format!("{subject} deletes the machines of {nodes}"),
            Self::Rolls => format!("{subject} deletes the machines of {nodes}, and makes others"),
            Self::Strands(workloads) => format!(
                "{subject} leaves {} with no node to run on: {}",
                count(workloads.len(), "workload"),
                some_of(workloads, 3)
            ),
            Self::MayStrand(workloads) => format!(
                "{subject} may leave {} without a place, or have others preempted: {}",
                count(workloads.len(), "workload"),
                some_of(workloads, 3)
            ),
            Self::RemovesDaemons(workloads) => {
                format!("{subject} removes the pods of {} from {nodes}", some_of(workloads, 3))
            }
            Self::Overwrites(key) => {
                format!("{subject} overwrites {} {key}, which someone else set, on {nodes}", key.kind())
            }
            Self::Undoes(key, author) => format!(
                "{subject}, as this data directory has it, changes {} {key} on {nodes}, and may undo what {author} did from elsewhere",
                key.kind()
            ),
            Self::Moves(_) => format!("{subject} takes {nodes} from group/{detail}"),
            Self::Runs(name, deeds) if subject.ends_with(&format!("operation/{name}")) => {
                format!("{subject} {deeds}, on {nodes} now and on any that match later")
            }
            Self::Runs(name, deeds) => {
                format!("{subject} brings {nodes} under operation/{name}, which {deeds}")
            }
            Self::Interrupts => format!("{subject} kills its command halfway on {nodes}"),
            Self::Unknown(why) => format!("{subject} may harm workloads: {why}"),
        }
    }
}

impl Harm {
    pub(super) fn new(
        declarations: Option<&Declarations>,
        owner: Owner,
        hazard: &Hazard,
        reach: Reach,
    ) -> Self {
        let is_declared = declarations.is_none_or(|declarations| declarations.objects.contains_key(&owner));
        let subject = match declarations {
            Some(files) if files.deleted_objects.contains(&owner) => format!("the deletion of {owner}"),
            Some(_) if !is_declared => format!("{owner} is not in the files, which"),
            _ => owner.to_string(),
        };
        let mut nodes = count(reach.nodes.len() + reach.unnamed, "node");
        if !reach.nodes.is_empty() {
            nodes = format!("{nodes} ({})", some_of(&reach.nodes, 3));
        }
        // No approval can stand for harm that nobody has seen.
        let approving = declarations.filter(|_| hazard.kind() != HazardKind::Unknown);
        let approval = approving.map(|declarations| approval_code(declarations, &owner, hazard, &reach));
        Self {
            kind: hazard.kind(),
            message: hazard.sentence(&subject, &nodes),
            is_approved: approving
                .zip(approval.as_ref())
                .is_some_and(|(files, code)| files.approves(&owner, code)),
            approval: approval.unwrap_or_default(),
            nodes: reach.nodes,
            is_declared,
            owner,
        }
    }
}

fn approval_code(declarations: &Declarations, owner: &Owner, hazard: &Hazard, reach: &Reach) -> String {
    let own = declarations.objects.get(owner);
    // Else an old approval would cover Nodes that an edit of another group sends this way.
    let related = declarations.objects.iter().filter(|(other, _)| {
        own.is_some_and(|own| own.rests_on_groups)
            && matches!(other, Owner::Group(name) if reach.groups.contains(name.label_value().as_str()))
    });
    let related: Vec<_> = related.map(|(group, object)| (group, &object.digest)).collect();
    // A default group outlives its declaration, so a code for its name alone would never expire.
    let is_implied = own.is_none() && matches!(owner, Owner::Group(name) if name.is_default_group());
    let detail = match hazard {
        // It has no spec left to stand for, and its code stays behind on another object.
        _ if declarations.deleted_objects.contains(owner) => {
            json!([hazard.detail(), BTreeSet::from_iter(&reach.nodes)]).to_string()
        }
        Hazard::Strands(_) | Hazard::MayStrand(_) | Hazard::RemovesDaemons(_) if is_implied => {
            declarations.digest()
        }
        _ => hazard.detail(),
    };
    // A group's machines take their image and their join from the cluster, unless it names its own.
    let cluster = declarations.cluster.as_ref().filter(|_| *hazard == Hazard::Rolls);
    let facts = json!([owner, detail, own.map(|own| &own.digest), related, cluster]);
    format!("{}-{}", hazard.kind(), digest(&facts.to_string(), 12))
}
