//! Hosts by group, with their instances.

use std::collections::BTreeMap;

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use nodeherd_control::hosts::InstanceFilter;
use nodeherd_core::hosts::{Fleet, Host, HostGroup, Id};
use serde_json::Value;

use super::{Page, Place, Service, Who};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section};
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{self, count, number};
use crate::console::view::tone::Tone;

const GROUPS: usize = 25;
/// Instances of a host shown before the rest are folded away.
const SHOWN: usize = 12;

/// Only the project, name and status are read: an instance's settings can hold anyone's user data.
fn instance(instance: &Value) -> Markup {
    let [project, name, status] =
        ["project", "name", "status"].map(|field| instance[field].as_str().unwrap_or_default());
    let text = if project == "default" { name.into() } else { format!("{project}/{name}") };
    let status = status.to_lowercase();
    let text = if status == "running" { text } else { format!("{text}: {status}") };
    let tone = match status.as_str() {
        "running" => Tone::Good,
        "error" => Tone::Bad,
        "stopped" | "unknown" => Tone::Absent,
        _ => Tone::Plain,
    };
    html! { (tone.badge(text)) " " }
}

fn row(host: &Host, instances: &[&Value]) -> Markup {
    let (shown, folded) = instances.split_at(instances.len().min(SHOWN));
    html! {
        tr {
            th scope="row" { (host.name) p.hint { (host.description) } }
            td {
                @if host.offline.is_some() { (Tone::Bad.badge("offline")) } @else { (Tone::Good.badge("online")) }
                @if host.draining { " " (Tone::Warn.badge("draining")) }
                @if let Some(why) = &host.offline { p.hint { (why) } }
            }
            td { (host.architecture) p.hint { (host.endpoint.url) } }
            td {
                @if instances.is_empty() { span.hint { "None" } }
                @for item in shown { (instance(item)) }
                @if !folded.is_empty() { details { summary { (number(folded.len())) " more" } @for item in folded { (instance(item)) } } }
            }
        }
    }
}

fn card(fleet: &Fleet, (id, group): (Id, &HostGroup), instances: &BTreeMap<&str, Vec<&Value>>) -> Markup {
    let mut hosts: Vec<_> = fleet.hosts.values().filter(|host| host.groups.contains(&id)).collect();
    hosts.sort_by_key(|host| &host.name);
    let on = |host: &Host| instances.get(host.name.as_str()).map_or(&[][..], Vec::as_slice);
    let total = hosts.iter().map(|host| on(host).len()).sum();
    let aside = html! {
        @if !group.description.is_empty() { bdi { (group.description) } " · " }
        (count(hosts.len(), "host")) ", " (count(total, "instance"))
    };
    let rows = html! { @for host in &hosts { (row(host, on(host))) } };
    let table = html! { div.hosts { (parts::table(&["Host", "State", "System", "Instances"], &rows)) } };
    parts::card(
        &format!("@{}", group.name),
        &aside,
        &if hosts.is_empty() { parts::empty("It has no hosts.") } else { table },
    )
}

pub async fn list(State(control): Service, Extension(viewer): Who, Query(place): Query<Place>) -> Page {
    let (fleet, _) = control.hosts.hosts(&viewer.caller).await?;
    let scope = control.hosts.scope(viewer.caller.clone(), None).await?;
    let listed = control
        .hosts
        .instances(&scope, &InstanceFilter { all_projects: true, ..InstanceFilter::default() })
        .await;
    let mut instances: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for instance in listed.iter().flatten() {
        instances.entry(instance["location"].as_str().unwrap_or_default()).or_default().push(instance);
    }
    let mut groups: Vec<_> = fleet.groups.iter().collect();
    groups.sort_by_key(|(_, group)| &group.name);
    let sheet = Sheet::of(&groups, GROUPS, &place.page);
    let content = html! {
        div.heading { h1.title { "Hosts" } p.hint { (count(fleet.hosts.len(), "host")) " in " (count(groups.len(), "group")) } }
        @if let Err(error) = &listed { p.alert.bad role="alert" { "The instances cannot be listed: " (error) } }
        @if fleet.hosts.is_empty() {
            div.card { (parts::empty("There is no LXD host yet. `nodeherd host add NAME --url URL --token TRUST_TOKEN` enrols one.")) }
        } @else {
            @for (id, group) in sheet.items { (card(&fleet, (**id, group), &instances)) }
            (sheet.pager(&format!("{ROOT}/hosts")))
        }
    };
    Ok(layout::page(&viewer, Some(Section::Hosts), "Hosts", &content))
}
