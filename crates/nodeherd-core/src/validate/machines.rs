//! The rules for groups that make machines.

use crate::hosts::Fleet;
use crate::hosts::placement::Placement;
use crate::machine::Template;
use crate::machine::metadata::Metadata;
use crate::machine::user_data::{self, NOVA_LIMIT};
use crate::model::access::Caller;
use crate::model::cluster::{ClusterState, Group, Lifecycle, Secret};
use crate::model::machine::ProviderScope;
use crate::model::machine_spec::{Driver, JoinFormat, Strategy};
use crate::model::name::DEFAULT_MASTER;
use crate::model::problem::{Kind, Problem};
use crate::model::spec::GroupSpec;
use crate::model::spread::Spread;
use crate::model::text::quoted;
use crate::registration::Discovery;
use crate::validate;

fn invalid(field: &str, message: impl std::fmt::Display) -> Problem {
    Problem::new(Kind::Invalid, message).at(&[field])
}

/// The problems of a group, given its cluster.
pub(crate) fn group(state: &ClusterState, group: &Group, spec: &GroupSpec) -> Vec<Problem> {
    let driver = state.driver_of(&group.name, spec);
    let mut problems = match driver {
        Driver::Existing => existing(group, spec),
        _ if group.name.as_str() == DEFAULT_MASTER => {
            vec![invalid("driver", "nodeherd makes no control planes")]
        }
        _ => making(state, group, spec, driver),
    };
    if matches!(spec.spread, Spread::Setting(_)) && !matches!(driver, Driver::Lxd(_)) {
        problems.push(invalid("spread", "only the hosts of the lxd driver have settings; use hosts or none"));
    }
    let scope = state.scope_of(driver);
    if state
        .live_machines()
        .any(|machine| machine.group == group.name && Some(&machine.scope) != scope.as_ref())
    {
        let message = "it has machines, so its driver, cloud and project cannot change; resize it to 0 first, or make a new group";
        problems.push(invalid("driver", message));
    }
    problems.into_iter().map(|problem| problem.about(&group.owner())).collect()
}

fn existing(group: &Group, spec: &GroupSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    if spec.node_count.is_some() {
        problems.push(invalid("node_count", validate::not_resizable(&group.name).message));
    }
    if spec.autoscale {
        problems.push(invalid(
            "autoscale",
            "others make its Nodes, so nodeherd cannot scale it; give it a driver that makes machines",
        ));
    }
    if spec.rollout.strategy == Strategy::Replace {
        problems
            .push(invalid("rollout", "Nodes that others make cannot be replaced; use the strategy in-place"));
    }
    if spec.rollout.max_age.is_some() {
        problems.push(invalid("rollout", "Nodes that others make cannot be replaced; remove `max_age`"));
    }
    if !spec.healing.conditions.is_empty() {
        problems.push(invalid("healing", "Nodes that others make cannot be replaced; remove `conditions`"));
    }
    if !spec.machine_labels.is_empty() {
        let message = "its driver is existing, so it has no machines to carry them";
        problems.push(Problem::new(Kind::Warning, message).at(&["machine_labels"]));
    }
    problems
}

fn making(state: &ClusterState, group: &Group, spec: &GroupSpec, driver: &Driver) -> Vec<Problem> {
    // Once it autoscales, its first size says nothing about its bounds.
    let size = if state.autoscales(&group.name, spec) {
        spec.node_count.filter(|_| group.history.version == 1)
    } else {
        state.scale_of(&group.name).map(|scale| scale.size).or(spec.node_count)
    };
    let mut problems = Vec::from_iter(size.and_then(|size| validate::size(&group.name, spec, size)));
    problems.extend(crate::capi::check::group(state, group, spec));
    problems.extend(unbounded_autoscaling(state, spec, driver));
    if driver.credential().is_some_and(|name| !state.credentials.contains_key(&name)) {
        let what = if let Driver::Capi(_) = driver {
            "the management cluster's `kubeconfig`"
        } else {
            "`clouds_file`"
        };
        problems.push(invalid("driver", format!("no credential is stored for its driver; set {what} there")));
    }
    if spec.target.is_some() && !matches!(driver, Driver::Lxd(_)) {
        problems.push(invalid("target", "only the lxd driver places by host or host group"));
    }
    let Some(template) = Template::new(state, group) else { return problems };
    let metadata = Metadata::new(spec, &state.technical_id());
    let is_nova = matches!(driver, Driver::Openstack(_));
    problems.extend(metadata.problems());
    problems.extend(if is_nova { metadata.nova_refusals() } else { Vec::new() });
    let has_machines = state.live_machines().any(|machine| machine.group == group.name);
    let may_have_machines =
        state.size_of(group).map_or(has_machines || spec.min_node_count > 0, |size| size > 0);
    if may_have_machines || state.autoscales(&group.name, spec) {
        let lacking =
            [("image_id", template.image.is_none()), ("flavor_id", is_nova && template.flavor.is_none())];
        let lacking = lacking.into_iter().filter(|(_, is_lacking)| *is_lacking);
        problems.extend(
            lacking.map(|(field, _)| invalid(field, "machines need it; set it here or on the cluster")),
        );
        problems.extend(joining(state, &template, is_nova).map(|fault| invalid("bootstrap", fault)));
    }
    problems
}

fn unbounded_autoscaling(state: &ClusterState, spec: &GroupSpec, driver: &Driver) -> Option<Problem> {
    if !state.asks_to_autoscale(spec) || spec.max_node_count.is_some_and(|max| max > 0) {
        return None;
    }
    Some(if spec.autoscale {
        invalid("max_node_count", "with `autoscale` the autoscaler needs it; set it")
    } else if matches!(driver, Driver::Capi(_)) {
        invalid("max_node_count", "with auto_scaling_enabled=true the autoscaler needs it; set it")
    } else {
        // The label may be the cluster's, and meant for other groups.
        Problem::new(Kind::Warning, "auto_scaling_enabled has no effect without `max_node_count`")
            .at(&["labels"])
    })
}

fn joining(state: &ClusterState, template: &Template, is_nova: bool) -> Option<String> {
    let bootstrap = &template.bootstrap;
    let token = match bootstrap.credential() {
        Some(name) => state.credentials.get(&name).cloned(),
        None => Some(Secret::new(&"0".repeat(23))),
    };
    let Some(token) = token else {
        return Some("no join token is stored for this server; set `token_file` or `token`".into());
    };
    if bootstrap.format == JoinFormat::Kairos {
        if matches!(&template.driver, Driver::Lxd(driver) if !driver.virtual_machines) {
            return Some(
                "Kairos does not run in a container; give the lxd driver `type: virtual-machine`".into(),
            );
        }
        if let Some(fault) = bootstrap.cloud_init.as_deref().and_then(user_data::kairos_fault) {
            return Some(format!("`cloud_init`: {fault}"));
        }
    }
    let discovery = Discovery { api_address: state.cluster.api_address.clone(), ca_hashes: Vec::new() };
    let size =
        user_data::render(template, template.namer.name("").as_str(), &discovery, &token).expose().len();
    (is_nova && size > NOVA_LIMIT).then(|| {
        format!("its user data comes to {size} bytes, and Nova takes {NOVA_LIMIT}; shorten `cloud_init`")
    })
}

/// The problems with a change that depend on who makes it, on the hosts, and on what was there before.
pub fn change(
    before: Option<&ClusterState>,
    after: &ClusterState,
    fleet: &Fleet,
    caller: &Caller,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let is_tenant = caller.grant.project.is_some();
    let is_stored = |(name, secret)| before.is_none_or(|before| before.credentials.get(name) == Some(secret));
    if !caller.is_admin() && !after.credentials.iter().all(is_stored) {
        problems
            .push(Problem::new(Kind::Forbidden, "only an admin sets a driver's credential or a join token"));
    }
    if before.is_some_and(|state| {
        state.technical_id() != after.technical_id() && state.live_machines().next().is_some()
    }) {
        problems.push(invalid("technical_id", "the cluster has machines, so it cannot change"));
    }
    for group in after.groups.values() {
        let stored = before.and_then(|before| before.groups.get(&group.name));
        // Only a spec that has been in force shows what an admin has agreed to.
        let old = stored.and_then(|stored| stored.in_force());
        let is_same_cluster = before.is_some_and(|state| {
            (&state.cluster.spec, &state.cluster.project) == (&after.cluster.spec, &after.cluster.project)
        });
        let is_same = stored.is_some_and(|stored| (&stored.spec, stored.life) == (&group.spec, group.life));
        if group.life == Lifecycle::Deleting || (is_same_cluster && is_same) {
            continue;
        }
        let mut refuse = |problem: Problem, field| problems.push(problem.about(&group.owner()).at(&[field]));
        if is_tenant
            && old.and_then(|old| old.driver.as_ref()) != group.spec.driver.as_ref()
            && after.driver_of(&group.name, &group.spec).makes_machines()
        {
            refuse(Problem::new(Kind::Forbidden, "only an admin sets it"), "driver");
        }
        let own = group.spec.bootstrap.as_ref().filter(|own| {
            own.credential().is_some() && (own.cloud_init.is_some() || !own.kubelet_args.is_empty())
        });
        if is_tenant && own.is_some() && own != old.and_then(|old| old.bootstrap.as_ref()) {
            refuse(
                Problem::new(
                    Kind::Forbidden,
                    "only an admin adds user data or kubelet arguments, which could read a stored join token",
                ),
                "bootstrap",
            );
        }
        let Some(ProviderScope::Lxd(project)) = after.scope_of(after.driver_of(&group.name, &group.spec))
        else {
            continue;
        };
        let Ok(project) = fleet.project(&project) else {
            let message = format!(
                "its machines go in the cluster's project {}, which does not exist; create it",
                quoted(&project)
            );
            refuse(Problem::new(Kind::Invalid, message), "driver");
            continue;
        };
        if is_tenant && !project.is_restricted() {
            let message = format!(
                "tenants reach LXD only in a project with restricted=true, and {} is none",
                project.name
            );
            refuse(Problem::new(Kind::Forbidden, message), "driver");
        }
        let is_new_spread = old.is_none_or(|old| old.spread != group.spec.spread);
        if is_tenant && is_new_spread && matches!(group.spec.spread, Spread::Setting(_)) {
            let message = "only an admin spreads by a host setting, since its values then show on the Nodes";
            refuse(Problem::new(Kind::Forbidden, message), "spread");
        }
        // An admin's choice of target stands when a tenant changes something else.
        let is_admins = !is_tenant || old.is_some_and(|old| old.target == group.spec.target);
        if let Err(problem) =
            Placement::new(fleet, project, group.spec.target.as_deref().unwrap_or_default(), is_admins)
        {
            let kind = if problem.kind == Kind::Forbidden { Kind::Forbidden } else { Kind::Invalid };
            refuse(Problem { kind, ..problem }, "target");
        }
    }
    problems
}
