//! Telling a renamed group from a new one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::change::hazard::{Found, Hazard};
use crate::edit;
use crate::input::Proposal;
use crate::model::keys::NODEGROUP;
use crate::model::name::{Name, Owner};
use crate::model::node::Node;
use crate::model::owned;
use crate::plan::Desired;

/// The new groups that stand in for one which the files have dropped.
pub(super) fn rename_hazards(proposal: &Proposal, nodes: &[Node], now: Timestamp) -> Found {
    let Some(declared) = proposal.declarations.as_ref().map(|files| &files.objects) else {
        return Found::new();
    };
    let labels: BTreeSet<_> = nodes.iter().filter_map(|node| node.labels.get(NODEGROUP)).collect();
    let is_new = |name: &Name| {
        let is_stored = proposal.before.as_ref().is_some_and(|before| before.groups.contains_key(name));
        proposal.changes(&Owner::Group(name.clone()))
            && !(is_stored || name.is_default_group() || labels.contains(name.label_value().as_str()))
    };
    if !proposal.after.groups.keys().any(is_new) {
        return Found::new();
    }
    // A group that was made through the API and stays is only a neighbour.
    let is_dropped = |owner: &Owner| {
        let managed = &proposal.after.cluster.managed;
        let stays = proposal.after.groups.get(owner.name()).is_some_and(|group| group.in_force().is_some());
        matches!(owner, Owner::Group(name) if !name.is_default_group())
            && !declared.contains_key(owner)
            && (!stays || managed.owners.contains(owner) || managed.dropped.contains(owner))
    };
    let former = |node: &Node| owned::read(node.owned.as_deref()?).ok()?.into_keys().find(is_dropped);
    let orphans: Vec<_> = nodes.iter().filter_map(|node| Some((node, former(node)?))).collect();
    let mut without = proposal.after.clone();
    for old in orphans.iter().map(|(_, old)| old).collect::<BTreeSet<_>>() {
        edit::retire(&mut without, old, now);
    }
    let without = Desired::new(&without);
    let mut found = Found::new();
    for (node, old) in &orphans {
        let heir = without.plan(node, &[], now).group;
        if is_new(&heir) {
            let key = (Owner::Group(heir), Hazard::Renames(old.name().clone()));
            found.entry(key).or_default().nodes.push(node.name.clone());
        }
    }
    let makers = proposal.after.groups_in_force().filter(|(group, spec)| {
        is_new(&group.name) && proposal.after.driver_of(&group.name, spec).makes_machines()
    });
    // Cluster API's machines are in no ledger, so their Nodes stand for them.
    let was_made = |node: &Node, old: &Owner| {
        let record = node.owned.as_deref().and_then(|text| owned::read(text).ok());
        record.and_then(|mut record| record.remove(old)?.via).is_some_and(|via| via.starts_with("keys-"))
    };
    for (heir, _) in makers {
        let ledger =
            proposal.after.live_machines().filter(|machine| is_dropped(&Owner::Group(machine.group.clone())));
        let others = orphans.iter().filter(|(node, old)| was_made(node, old));
        let made = (ledger.map(|machine| (machine.name.to_string(), &machine.group)))
            .chain(others.map(|(node, old)| (node.name.clone(), old.name())));
        for (name, old) in made {
            let reach = found.entry((heir.owner(), Hazard::Renames(old.clone()))).or_default();
            reach.nodes.extend(Some(name).filter(|name| !reach.nodes.contains(name)));
        }
    }
    found
}
