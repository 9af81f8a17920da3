//! The frame around every page. All HTML leaves through [`Html`].

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use maud::{DOCTYPE, Markup, html};
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::text::spelt_out;

use super::assets::{ICON_PATH, SCRIPT_URL, STYLE_URL};
use super::links;
use crate::console::viewer::Viewer;
use crate::console::{ROOT, SIGN_OUT};

pub const HTML: &str = "text/html; charset=utf-8";

/// A whole document. Maud escapes markup, and this spells out the characters that could reorder or hide
/// the text around them, so that no page can forget to.
pub struct Html {
    title: String,
    /// The bar at the top, for someone who is signed in.
    header: Option<Markup>,
    main: Markup,
    is_live: bool,
}

impl Html {
    /// Has the script keep it up to date.
    pub fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    fn document(&self) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    title { (self.title) " · nodeherd" }
                    link rel="stylesheet" href=(*STYLE_URL);
                    link rel="icon" href=(ICON_PATH);
                    @if self.is_live { script defer src=(*SCRIPT_URL) {} }
                }
                @if let Some(header) = &self.header {
                    body {
                        a.skip href="#main" { "Skip to the content" }
                        (header)
                        // Only the script can know whether the page is live, so only it says so.
                        @if self.is_live { div #live { span role="status" {} button hidden {} } }
                        main #main { (self.main) }
                    }
                } @else {
                    body.door { main.card { (self.main) } }
                }
            }
        }
    }
}

impl IntoResponse for Html {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, HTML)], visible(&self.document().0)).into_response()
    }
}

/// A text as a page shows it.
pub fn visible(text: &str) -> String {
    spelt_out(text, |c| c.escape_unicode().to_string())
}

/// The parts of the console.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Hosts,
    Audit,
}

/// The pages of a cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Groups,
    Map,
    Nodes,
    History,
    WhatIf,
}

fn brand() -> Markup {
    html! { img src=(ICON_PATH) alt="" width="26" height="26"; "nodeherd" }
}

/// A message of ours, whose commands stand between backticks. Other backticks are someone's text.
pub fn prose(text: &str) -> Markup {
    let parts: Vec<_> = text.split('`').collect();
    let is_command =
        |index: usize| index % 2 == 1 && index + 1 < parts.len() && parts[index].starts_with("nodeherd");
    html! {
        @for (index, part) in parts.iter().enumerate() {
            @if is_command(index) { code { (part) } }
            @else { @if index > 0 && !is_command(index - 1) { "`" } (part) }
        }
    }
}

/// Who a viewer is, and what they see.
pub fn identity(Viewer { caller, name, .. }: &Viewer) -> Markup {
    html! {
        strong { (name) }
        @if let Some(project) = &caller.grant.project { " (project " bdi { (project) } ")" } @else { " (all projects)" }
    }
}

/// A page for someone who is signed in.
pub fn page(viewer: &Viewer, section: Option<Section>, title: &str, content: &Markup) -> Html {
    let link = |own: Section, path: &str, text: &str| {
        html! { a href={ (ROOT) (path) } aria-current=[(section == Some(own)).then_some("true")] { (text) } }
    };
    let header = html! {
        header.top {
            a.brand href=(ROOT) { (brand()) }
            nav aria-label="Sections" {
                (link(Section::Overview, "", "Overview"))
                @if viewer.sees_hosts { (link(Section::Hosts, "/hosts", "Hosts")) }
                @if viewer.caller.grant.project.is_none() { (link(Section::Audit, "/audit", "Audit log")) }
            }
            form method="post" action=(SIGN_OUT) {
                span.who { (identity(viewer)) }
                button { "Sign out" }
            }
        }
    };
    Html { title: title.into(), header: Some(header), main: content.clone(), is_live: false }
}

/// A page of a cluster. One with a `subject` is about that, and has its own `h1`.
pub fn in_cluster(
    viewer: &Viewer,
    state: &ClusterState,
    tab: Option<Tab>,
    subject: Option<&str>,
    content: &Markup,
) -> Html {
    let cluster = &state.cluster;
    let name = state.cluster.name.as_str();
    let tabs: [(Tab, &[&str], &str); 5] = [
        (Tab::Groups, &[], "Groups"),
        (Tab::Map, &["map"], "Map"),
        (Tab::Nodes, &["nodes"], "Nodes"),
        (Tab::History, &["history"], "History"),
        (Tab::WhatIf, &["what-if"], "What if"),
    ];
    let own = tabs.iter().find(|(other, ..)| Some(*other) == tab).map_or("Failed", |(.., text)| text);
    let content = html! {
        div.heading {
            @if subject.is_some() { p.title { (name) } } @else { h1.title { (name) } }
            p.hint { "Project " bdi { (cluster.project) } " · " (cluster.api_address) }
        }
        nav.tabs aria-label="Pages of the cluster" {
            @for (other, path, text) in tabs {
                a href=(links::cluster(name, path)) aria-current=[(Some(other) == tab).then_some("true")] { (text) }
            }
        }
        div #outage {
            @if let Some(outage) = &state.status.error {
                p.alert.bad role="status" { strong { "The cluster cannot be reached, so nothing is being changed. " } (prose(&outage.message)) }
            }
        }
        (content)
    };
    page(viewer, None, &format!("{} · {name}", subject.unwrap_or(own)), &content)
}

fn alone(title: &str, content: &Markup) -> Html {
    let main = html! { p.brand { (brand()) } h1 { (title) } (content) };
    Html { title: title.into(), header: None, main, is_live: false }
}

/// A page for someone who is yet to sign in.
pub fn door(content: &Markup) -> Html {
    alone("Sign in", content)
}

/// Why a page cannot be shown.
pub fn failure(
    viewer: Option<&Viewer>,
    state: Option<&ClusterState>,
    status: StatusCode,
    message: &str,
) -> Html {
    let title = status.canonical_reason().unwrap_or("Failed");
    let reason = html! { @if !message.is_empty() { p.alert.bad role="alert" { (prose(message)) } } };
    let Some(viewer) = viewer else { return alone(title, &reason) };
    if let Some(state) = state {
        return in_cluster(viewer, state, None, None, &reason);
    }
    let content = html! { div.heading { h1.title { (title) } } (reason) p { a href=(ROOT) { "Back to the overview" } } };
    page(viewer, None, title, &content)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_set_as_code_and_other_backticks_stay() {
        let prose = |text| super::prose(text).into_string();
        assert_eq!(prose("run `nodeherd console` now"), "run <code>nodeherd console</code> now");
        assert_eq!(prose("group `a` and `nodeherd <"), "group `a` and `nodeherd &lt;");
    }
}
