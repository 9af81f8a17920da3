//! Readers for the fields of clusters, groups and rules. An omitted field takes its default.

use nodeherd_core::name::Name;
use nodeherd_core::problem::Kind;
use nodeherd_core::selector::Selector;
use nodeherd_core::spec::{ClusterSpec, GroupSpec, RuleSpec};

use super::{Dialect, Fields, Place};

/// In a file, `selector:` with nothing after it is a mistake. In a request, null means none.
fn selector(fields: &mut Fields<'_>, name: &str) -> Option<Selector> {
    if fields.dialect() == Dialect::File { fields.take_even_null(name) } else { fields.take(name) }?
        .selector()
}

/// Reads a cluster's project and settings.
pub fn cluster(fields: &mut Fields<'_>) -> (Name, ClusterSpec) {
    let project =
        fields.read("project", |place| place.parse(Kind::Malformed)).unwrap_or_else(Name::default_project);
    let default = ClusterSpec::default();
    let spec = ClusterSpec {
        labels: fields.read("labels", Place::settings).unwrap_or_default(),
        gate_until: selector(fields, "gate_until"),
        gate_timeout: fields
            .read("gate_timeout", |place| place.parse(Kind::Invalid))
            .unwrap_or(default.gate_timeout),
        driver: fields.read("driver", Place::driver).unwrap_or_default(),
        technical_id: fields.read("technical_id", Place::technical_id),
        flavor_id: fields.read("flavor_id", Place::short_text),
        image_id: fields.read("image_id", Place::short_text),
        bootstrap: fields.read("bootstrap", Place::bootstrap).unwrap_or_default(),
    };
    (project, spec)
}

/// Reads the fields of a group that a PATCH can change. The others are taken from `rest`.
pub fn mutable_group_fields(fields: &mut Fields<'_>, rest: GroupSpec) -> GroupSpec {
    let lenient = fields.dialect() == Dialect::Rest { strict: false };
    let default = GroupSpec::default();
    let (node_labels, malformed_labels) =
        fields.read("node_labels", |place| place.labels_or_malformed(lenient)).unwrap_or_default();
    GroupSpec {
        node_labels,
        malformed_labels,
        node_taints: fields.read("node_taints", Place::taints).unwrap_or_default(),
        controller_labels: fields.read("controller_labels", Place::labels).unwrap_or_default(),
        nodes: fields.read("nodes", Place::names).unwrap_or_default(),
        selector: selector(fields, "selector"),
        priority: fields.read("priority", |place| place.number(i32::MIN)).unwrap_or_default(),
        leave_after: fields
            .read("leave_after", |place| place.parse(Kind::Invalid))
            .unwrap_or(default.leave_after),
        min_node_count: fields.read("min_node_count", |place| place.number(0)).unwrap_or_default(),
        max_node_count: fields.read("max_node_count", |place| place.number(0)),
        rollout: fields.read("rollout", Place::rollout).unwrap_or_default(),
        ..rest
    }
}

/// Reads the fields that a PATCH can change only in a group that makes machines.
pub fn mutable_machine_fields(fields: &mut Fields<'_>, rest: GroupSpec) -> GroupSpec {
    GroupSpec {
        flavor_id: fields.read("flavor_id", Place::short_text),
        image_id: fields.read("image_id", Place::short_text),
        target: fields.read("target", Place::short_text),
        machine_labels: fields.read("machine_labels", Place::machine_labels).unwrap_or_default(),
        healing: fields.read("healing", Place::healing).unwrap_or_default(),
        ..rest
    }
}

/// Reads a group. `blank` gives the role if none is named.
pub fn group(fields: &mut Fields<'_>, blank: GroupSpec) -> GroupSpec {
    let spec = mutable_group_fields(fields, blank);
    let mut spec = mutable_machine_fields(fields, spec);
    spec.driver = fields.read("driver", Place::driver);
    spec.node_count = fields.read("node_count", |place| place.number(0));
    spec.bootstrap = fields.read("bootstrap", Place::bootstrap);
    spec.role = fields.read("role", Place::short_text).unwrap_or(spec.role);
    spec.docker_volume_size = fields.read("docker_volume_size", |place| place.number(1));
    spec.merge_labels = fields.read("merge_labels", Place::flag).unwrap_or_default();
    let Some(labels) = fields.take("labels") else { return spec };
    spec.labels = labels.settings();

    // The stock client cannot send our own fields, so two of them are taken from `labels` too.
    let entries = spec.labels.as_ref().and_then(|_| labels.entries(usize::MAX)).unwrap_or_default();
    for (key, place) in entries {
        match key {
            "selector" if spec.selector.is_none() => spec.selector = place.parse(Kind::Invalid),
            "target" if spec.target.is_none() => spec.target = place.short_text(),
            "selector" | "target" => {
                place.refuse(Kind::Invalid, format!("{key} is given as a field too; keep one"));
            }
            _ => {}
        }
    }
    spec
}

/// Reads a rule.
pub fn rule(fields: &mut Fields<'_>) -> RuleSpec {
    let default = RuleSpec::default();
    RuleSpec {
        node_labels: fields.read("node_labels", Place::labels).unwrap_or_default(),
        node_taints: fields.read("node_taints", Place::taints).unwrap_or_default(),
        nodes: fields.read("nodes", Place::names).unwrap_or_default(),
        selector: selector(fields, "selector"),
        groups: fields.read("groups", Place::names).unwrap_or_default(),
        include_control_plane: fields.read("include_control_plane", Place::flag).unwrap_or_default(),
        leave_after: fields
            .read("leave_after", |place| place.parse(Kind::Invalid))
            .unwrap_or(default.leave_after),
    }
}
