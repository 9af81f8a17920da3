//! Small pieces that several pages share.

use std::fmt::Display;

use jiff::Timestamp;
use maud::{Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::keys::{Key, KeySet};
use nodeherd_core::model::name::Owner;

use super::links;
use super::tone::Tone;

/// Node names shown before the rest are folded away.
const NAMES: usize = 6;

/// A state, as a badge.
pub fn state(state: impl Into<Tone> + Display + Copy) -> Markup {
    state.into().badge(state.to_string().replace('-', " "))
}

/// With its thousands apart.
pub fn number(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", self::number(thousands), number % 1000),
    }
}

/// `1 node`, `5,000 nodes`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// Taints and labels, as kubectl spells them. Taints matter more, and a line may be cut short.
pub fn keys(keys: &KeySet) -> Markup {
    let (taints, labels): (Vec<_>, Vec<_>) = keys.iter().partition(|(key, _)| matches!(key, Key::Taint(..)));
    html! {
        @for (key, value) in taints.into_iter().chain(labels) {
            code.chip.taint[matches!(key, Key::Taint(..))] { (key.with_value(value.as_str())) } " "
        }
    }
}

/// A link to a group or rule.
pub fn source(state: &ClusterState, owner: &Owner) -> Markup {
    let has_page = match owner {
        Owner::Group(name) => state.groups.contains_key(name),
        Owner::Rule(name) => state.rules.contains_key(name),
        Owner::Operation(name) => state.cluster.operations.contains_key(name),
    };
    html! {
        @if has_page { a href=(links::source(state.cluster.name.as_str(), owner)) { (owner.name()) } } @else { bdi { (owner.name()) } }
    }
}

/// The same for a group, by its name.
pub fn group(state: &ClusterState, name: &str) -> Markup {
    name.parse().map_or_else(|_| html! { bdi { (name) } }, |name| source(state, &Owner::Group(name)))
}

/// The first few items, and the rest in a fold.
pub fn folded<T>(items: &[T], show: impl Fn(&T) -> Markup) -> Markup {
    let (first, rest) = items.split_at(items.len().min(NAMES));
    html! {
        div.names {
            @for item in first { (show(item)) " " }
            @if !rest.is_empty() {
                details { summary { (number(rest.len())) " more" } @for item in rest { (show(item)) " " } }
            }
        }
    }
}

/// Links to Nodes, with all but the first few folded away.
pub fn nodes(cluster: &str, names: &[String]) -> Markup {
    folded(names, |name| html! { a href=(links::cluster(cluster, &["nodes", name])) { (name) } })
}

/// A table with a heading for each column. On a phone, each row is a block.
pub fn table(headings: &[&str], rows: &Markup) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { (rows) }
        } }
    }
}

/// A panel with a title, and something small beside that.
pub fn card(title: &str, aside: &Markup, content: &Markup) -> Markup {
    html! { section.card { header { h2 { (title) } div.aside { (aside) } } (content) } }
}

/// Says that a list has nothing, and what to do about it.
pub fn empty(text: &str) -> Markup {
    html! { p.empty { (super::layout::prose(text)) } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_set_apart() {
        assert_eq!([0, 999, 5_007, 1_000_000].map(super::number), ["0", "999", "5,007", "1,000,000"]);
    }
}
