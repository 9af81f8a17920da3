//! A plan, as the what-if form shows it.

use maud::{Markup, html};
use nodeherd_core::model::text::spelt_out;
use nodeherd_wire::file::encode::documents;
use nodeherd_wire::v1::{ClusterPlan, HazardKind, ObjectAction, PlanChange, PlanNote, Severity, SourcePlan};

use super::draft::Edited;
use super::impact;
use crate::console::view::layout::prose;
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;

fn change(cluster: &str, source: &SourcePlan, change: &PlanChange) -> Markup {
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
            td { (parts::nodes(cluster, &change.nodes)) }
        }
    }
}

fn nodes(plan: &ClusterPlan) -> Markup {
    // A plan also has what is still under way for the other groups.
    let mut sources: Vec<_> = plan.sources.iter().collect();
    sources.sort_by_key(|source| source.action == ObjectAction::None);
    let rows = html! {
        @for source in sources {
            @for (group, nodes) in &source.arriving {
                tr {
                    td { "change group" }
                    td { del { (group) } " " ins { (source.name) } }
                    td { (parts::nodes(&plan.name, nodes)) }
                }
            }
            @for key_change in &source.changes { (change(&plan.name, source, key_change)) }
        }
        @for machines in &plan.machines {
            tr {
                td { (machines.action) " " (count(machines.count, "machine")) p.hint { "group " bdi { (machines.nodegroup) } } }
                td { (machines.reason) }
                td { (parts::nodes(&plan.name, &machines.machines)) }
            }
        }
    };
    let written =
        format!("{} of {} to write", number(plan.nodes_to_write.len()), count(plan.node_count, "node"));
    let table = if rows.0.is_empty() {
        parts::empty("No label or taint changes.")
    } else {
        parts::table(&["Change", "What", "Where"], &rows)
    };
    parts::card("Nodes", &html! { (written) }, &table)
}

fn yaml(edited: &Edited) -> Markup {
    let (object, is_whole) = edited.shown();
    // An escape means nothing in YAML outside double quotes. If one is needed this is JSON, which is YAML too.
    let escaped = |text: &str| spelt_out(text, |c| format!("\\u{:04x}", u32::from(c)));
    let plain = documents(std::slice::from_ref(&object)).ok().filter(|text| escaped(text) == *text);
    let text = plain.unwrap_or_else(|| escaped(&format!("{object:#}")));
    let aside = if is_whole {
        prose("Save it, then `nodeherd apply -f FILE`")
    } else {
        html! { "The group has user data or credentials, which are never shown. Change these fields in its file." }
    };
    parts::card("YAML to commit", &aside, &html! { pre #yaml tabindex="0" { (text) } })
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
                (Tone::Held.badge("held by serve -f")) " " (hold.message)
                p.hint { (prose("`nodeherd plan` on your files prints the code that approves it.")) }
            }
        }
        @for note in notes(plan, false) {
            li { (parts::state(note.severity)) " " (prose(&note.message)) (parts::nodes(&plan.name, &note.nodes)) }
        }
    };
    html! { @if !items.0.is_empty() { (parts::card("Also worth knowing", &html! {}, &html! { ul.verdicts { (items) } })) } }
}

pub fn show(plan: &ClusterPlan, warnings: &[String], edited: &Edited) -> Markup {
    html! {
        @for warning in warnings { p.alert { (prose(warning)) } }
        @for note in notes(plan, true) {
            div.alert.bad role="alert" { "An apply is refused: " (note.message) (parts::nodes(&plan.name, &note.nodes)) }
        }
        @if let Some(error) = &plan.error {
            p.alert.bad role="alert" { "The cluster cannot be planned: " (prose(error)) }
        } @else {
            (impact::show(plan))
            (nodes(plan))
        }
        (yaml(edited))
        (remarks(plan))
    }
}
