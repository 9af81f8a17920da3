//! A plan, as the what-if form shows it.

use std::collections::BTreeSet;

use maud::{Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::text::spelt_out;
use nodeherd_core::status::condition_of;
use nodeherd_wire::file::encode::documents;
use nodeherd_wire::v1::{
    ClusterPlan, HazardKind, MachinePlan, PlanChange, PlanNote, Severity, SourceKind, SourcePlan,
};

use super::draft::Edited;
use super::impact;
use crate::console::view::layout::prose;
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;

/// What a preview is of.
pub struct Previewed<'a> {
    pub state: &'a ClusterState,
    pub owner: &'a Owner,
    pub edited: &'a Edited,
    /// Whether the server follows files or objects.
    pub has_files: bool,
}

impl Previewed<'_> {
    fn is(&self, source: &SourcePlan) -> bool {
        source.name == self.owner.name().as_str() && source.kind == SourceKind::from(self.owner)
    }

    /// The other groups and rules that have yet to bring some Node into step.
    fn under_way(&self) -> impl Iterator<Item = &Owner> {
        let sources = self
            .state
            .status
            .sources
            .iter()
            .filter(|(_, counts)| counts.pending + counts.paused + counts.failed > 0);
        sources.map(|(owner, _)| owner).filter(|owner| *owner != self.owner)
    }

    /// Where the change has to be made for it to be taken.
    fn advice(&self, plan: &ClusterPlan) -> String {
        let managed = &self.state.cluster.managed;
        let is_managed = self.has_files && managed.owners.contains(self.owner);
        let is_new = condition_of(self.state, self.owner).is_none();
        if let Some(refusal) = &plan.managed_elsewhere {
            format!("Change it where the cluster is served, since {refusal}")
        } else if (is_managed && managed.custom.contains_key(self.owner))
            || (is_new && self.has_files && managed.follows_crds)
        {
            "Change it in the cluster's API: with kubectl, or in the Git repository that applies it".into()
        } else if is_managed {
            "Change it in the files that this server follows with `serve -f`".into()
        } else {
            "Save it, then `nodeherd apply -f FILE`".into()
        }
    }
}

fn members(plan: &ClusterPlan, previewed: &Previewed<'_>) -> Markup {
    let Some(source) = plan.sources.iter().find(|source| previewed.is(source)) else { return html! {} };
    let has_machines =
        matches!(previewed.owner, Owner::Group(name) if previewed.state.status.pools.contains_key(name));
    let content = html! {
        div.note #members {
            @if source.nodes.is_empty() && has_machines { "It has no nodes just now." }
            @else if source.nodes.is_empty() { (Tone::Warn.badge("Matches no node")) " Check its selector and names." }
            (parts::nodes(&plan.name, &source.nodes))
            @for (group, nodes) in &source.arriving { p { "It takes " (count(nodes.len(), "node")) " from " bdi { (group) } "." } }
        }
    };
    parts::card("Members", &html! { (count(source.nodes.len(), "node")) }, &content)
}

fn under_way(previewed: &Previewed<'_>) -> Markup {
    let items = html! {
        @for owner in previewed.under_way() {
            li {
                (parts::source(previewed.state, owner)) " " span.kind { (owner.kind()) }
                p.hint { (prose(&condition_of(previewed.state, owner).and_then(|condition| condition.message).unwrap_or_default())) }
            }
        }
    };
    html! {
        @if !items.0.is_empty() { (parts::card("Already under way", &html! { "Not counted above" }, &html! { ul.verdicts #under-way { (items) } })) }
    }
}

fn change(cluster: &str, source: &SourcePlan, change: &PlanChange, nodes: &[String]) -> Markup {
    let spelt = |value: &String| change.with_value(value);
    let from = change.from.as_ref().filter(|_| change.from != change.to);
    html! {
        tr {
            td { span.whole { (change.action.to_string().replace('-', " ")) " " (change.kind) } p.hint { (source.kind) " " bdi { (source.name) } } }
            td {
                @if let Some(from) = from { del { (spelt(from)) } " " }
                @if let Some(to) = &change.to { ins { (spelt(to)) } }
                @if change.evicts { " " (Tone::Bad.badge("evicts")) }
            }
            td { (parts::nodes(cluster, nodes)) }
        }
    }
}

fn nodes(plan: &ClusterPlan, previewed: &Previewed<'_>) -> Markup {
    let own = plan.sources.iter().filter(|source| previewed.is(source));
    let reached: BTreeSet<_> = own
        .flat_map(|source| source.changes.iter().map(|change| &change.nodes).chain(source.arriving.values()))
        .flatten()
        .collect();
    // A plan also has what others are still to write. That is the draft's doing only on the Nodes that it reaches.
    let busy: BTreeSet<_> =
        previewed.under_way().map(|owner| (SourceKind::from(owner), owner.name().as_str())).collect();
    let caused = |source: &SourcePlan, nodes: &[String]| -> Vec<String> {
        let is_busy = busy.contains(&(source.kind, source.name.as_str()));
        nodes.iter().filter(|node| !is_busy || reached.contains(node)).cloned().collect()
    };
    let mut sources: Vec<_> = plan.sources.iter().collect();
    sources.sort_by_key(|source| !previewed.is(source));
    let each = sources.iter().flat_map(|source| {
        let lists = source.changes.iter().map(|change| &change.nodes).chain(source.arriving.values());
        lists.flat_map(|nodes| caused(source, nodes))
    });
    let written = each.collect::<BTreeSet<_>>().len();
    let is_own = |machines: &&MachinePlan| matches!(previewed.owner, Owner::Group(name) if name.as_str() == machines.nodegroup);
    let rows = html! {
        @for source in sources {
            @for (group, nodes) in &source.arriving {
                @let nodes = caused(source, nodes);
                @if !nodes.is_empty() {
                    tr { td { "change group" } td { del { (group) } " " ins { (source.name) } } td { (parts::nodes(&plan.name, &nodes)) } }
                }
            }
            @for key_change in &source.changes {
                @let nodes = caused(source, &key_change.nodes);
                @if !nodes.is_empty() { (change(&plan.name, source, key_change, &nodes)) }
            }
        }
        @for machines in plan.machines.iter().filter(is_own) {
            tr {
                td { (machines.action) " " (count(machines.count, "machine")) p.hint { "group " bdi { (machines.nodegroup) } } }
                td { (machines.reason) }
                td { (parts::nodes(&plan.name, &machines.machines)) }
            }
        }
    };
    let written = format!("{} of {} to write", number(written), count(plan.node_count, "node"));
    let table = if rows.0.is_empty() {
        parts::empty("No label, taint, annotation or machine changes.")
    } else {
        parts::table(&["Change", "What", "Where"], &rows)
    };
    parts::card("Nodes", &html! { (written) }, &table)
}

fn yaml(edited: &Edited, advice: &str) -> Markup {
    let (object, is_whole) = edited.shown();
    // An escape means nothing in YAML outside double quotes. If one is needed this is JSON, which is YAML too.
    let escaped = |text: &str| spelt_out(text, |c| format!("\\u{:04x}", u32::from(c)));
    let plain = documents(std::slice::from_ref(&object)).ok().filter(|text| escaped(text) == *text);
    let text = plain.unwrap_or_else(|| escaped(&format!("{object:#}")));
    let content = html! {
        @if !is_whole { p.note { "The group has user data or credentials, which are never shown. Change these fields in its file." } }
        pre #yaml tabindex="0" { (text) }
    };
    parts::card("YAML to commit", &html! { span #advice { (prose(advice)) } }, &content)
}

/// Notes that an apply would be stopped by, or the others.
fn notes(plan: &ClusterPlan, are_errors: bool) -> impl Iterator<Item = &PlanNote> {
    plan.notes.iter().filter(move |note| (note.severity == Severity::Error) == are_errors)
}

fn remarks(plan: &ClusterPlan) -> Markup {
    let items = html! {
        // A code stands for other objects of the files too, and only they can show a rename.
        @for hold in plan.holds.iter().filter(|hold| hold.hazard != HazardKind::Rename) {
            li {
                (Tone::Held.badge("needs approval")) " " (hold.message)
                p.hint { "A command asks first. From Git or kubectl, the change is held until it is approved." }
            }
        }
        @for note in notes(plan, false) {
            li { (parts::state(note.severity)) " " (prose(&note.message)) (parts::nodes(&plan.name, &note.nodes)) }
        }
    };
    html! { @if !items.0.is_empty() { (parts::card("Also worth knowing", &html! {}, &html! { ul.verdicts { (items) } })) } }
}

pub fn show(plan: &ClusterPlan, warnings: &[String], previewed: &Previewed<'_>) -> Markup {
    html! {
        @for warning in warnings { p.alert { (prose(warning)) } }
        @for note in notes(plan, true) {
            div.alert.bad role="alert" { "An apply is refused: " (note.message) (parts::nodes(&plan.name, &note.nodes)) }
        }
        @if let Some(error) = &plan.error {
            p.alert.bad role="alert" { "The cluster cannot be planned: " (prose(error)) }
        } @else {
            (impact::show(plan))
            (members(plan, previewed))
            (nodes(plan, previewed))
        }
        (remarks(plan))
        (under_way(previewed))
        (yaml(previewed.edited, &previewed.advice(plan)))
    }
}
