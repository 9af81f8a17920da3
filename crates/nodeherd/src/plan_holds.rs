//! The changes of a plan that `serve -f` would hold, and how to approve them.

use std::collections::BTreeMap;

use nodeherd_core::model::hold::APPROVE;
use nodeherd_wire::v1::{ClusterPlan, HoldBody};

/// What one object has to carry.
pub struct Approval<'a> {
    /// The object, or None for any.
    pub owner: Option<&'a str>,
    /// The changes that are still held.
    pub holds: Vec<&'a HoldBody>,
    /// The line to put under `metadata.annotations`, with the codes that it has already.
    pub annotation: String,
}

/// The approvals that the files lack.
pub fn missing(cluster: &ClusterPlan) -> Vec<Approval<'_>> {
    let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for hold in cluster.holds.iter().filter(|hold| !hold.approval.is_empty()) {
        by_owner.entry(hold.declared.then_some(hold.owner.as_str())).or_default().push(hold);
    }
    let approvals = by_owner.into_iter().map(|(owner, mut holds)| {
        let codes: Vec<_> = holds.iter().map(|hold| hold.approval.as_str()).collect();
        let annotation = format!("{APPROVE}: {}", codes.join(","));
        holds.retain(|hold| !hold.approved);
        Approval { owner, holds, annotation }
    });
    approvals.filter(|approval| !approval.holds.is_empty()).collect()
}

/// The hazards that no annotation can approve: those of a change that is not from files, and the unknown.
pub fn without_code(cluster: &ClusterPlan) -> impl Iterator<Item = &HoldBody> {
    cluster.holds.iter().filter(|hold| hold.approval.is_empty())
}

/// What holds a change to this cluster.
pub fn holder(cluster: &ClusterPlan) -> &'static str {
    if cluster.objects.is_some() { "`serve --crds`" } else { "`serve -f`" }
}

pub fn lines(cluster: &ClusterPlan) -> Vec<String> {
    let approved = cluster.holds.iter().filter(|hold| hold.approved);
    let mut lines: Vec<_> = approved.map(|hold| format!("approved: {}", hold.message)).collect();
    lines.extend(without_code(cluster).map(|hold| format!("harm: {}", hold.message)));
    for Approval { owner, holds, annotation } in missing(cluster) {
        lines.extend(
            holds.iter().map(|hold| format!("{} would hold this: {}", holder(cluster), hold.message)),
        );
        lines.push(format!(
            "  To approve, put under metadata.annotations of {}:",
            owner.unwrap_or("any object")
        ));
        lines.push(format!("    {annotation}"));
    }
    lines
}
