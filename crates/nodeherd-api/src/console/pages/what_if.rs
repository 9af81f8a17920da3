//! The what-if form. It is planned by the use case behind `/v1/plan`, and so stores nothing.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use nodeherd_control::{Control, Error, find_group, find_rule};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::Owner;
use nodeherd_core::model::problem::Problem;
use nodeherd_wire::file::in_file_words;
use nodeherd_wire::tree::Tree;
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};
use serde::Deserialize;

use super::draft::Draft;
use super::{Page, Service, Who, live, preview};
use crate::console::form::Form;
use crate::console::view::layout::{self, Html, Tab};
use crate::console::view::{links, parts};
use crate::console::viewer::Viewer;
use crate::error::Reply;

/// Groups and rules to choose from. Each of the others has a link on its own page.
const CHOICES: usize = 30;

/// What the form is about. With neither field, it is a new rule.
#[derive(Deserialize)]
pub struct Subject {
    /// A stored group or rule.
    of: Option<Owner>,
    /// `group` or `rule`.
    #[serde(default)]
    new: String,
}

impl Subject {
    fn is_group(&self) -> bool {
        self.of.as_ref().map_or(self.new == "group", |owner| matches!(owner, Owner::Group(_)))
    }

    fn kind(&self) -> &'static str {
        if self.is_group() { "group" } else { "rule" }
    }

    fn url(&self, cluster: &str) -> String {
        let of = self.of.as_ref().map(Owner::to_string);
        let parameter = of.as_deref().map_or(("new", self.kind()), |of| ("of", of));
        links::with(&links::cluster(cluster, &["what-if"]), &[parameter])
    }

    /// Has `of` name something that exists, and by its name.
    fn found_in(self, state: &ClusterState) -> Reply<Self> {
        let of = match &self.of {
            Some(Owner::Group(name)) => Some(find_group(state, name.as_str())?.owner()),
            Some(Owner::Rule(name)) => Some(find_rule(state, name.as_str())?.owner()),
            Some(Owner::Operation(_)) | None => None,
        };
        Ok(Self { of, ..self })
    }

    /// Why the form is not simply what was last asked for.
    fn caution(&self, state: &ClusterState) -> Option<String> {
        let Some(Owner::Group(name)) = &self.of else { return None };
        let group = state.groups.get(name)?;
        if group.life == Lifecycle::Deleting {
            return Some("This group is being deleted. Applying its YAML brings it back.".into());
        }
        let start = if group.in_force().is_some() { "its last valid revision" } else { "its other fields" };
        Some(format!("The form starts from {start}, since {}.", group.spec.label_faults().next()?))
    }

    fn owner(&self, state: &ClusterState, draft: &Draft) -> Result<Owner, String> {
        if let Some(owner) = &self.of {
            return Ok(owner.clone());
        }
        let owner: Owner =
            format!("{}/{}", self.kind(), draft.name.trim()).parse().map_err(|fault| format!("{fault}"))?;
        if live::sources(state).contains(&owner) {
            return Err(format!("{owner} exists; choose it above, or another name"));
        }
        Ok(owner)
    }
}

fn choices(state: &ClusterState, subject: &Subject) -> Markup {
    let cluster = state.cluster.name.as_str();
    let mut owners = live::sources(state);
    owners.truncate(CHOICES);
    owners.extend(subject.of.clone().filter(|owner| !owners.contains(owner)));
    let link = |other: Subject, text: Markup| {
        let is_current = other.url(cluster) == subject.url(cluster);
        html! { a href=(other.url(cluster)) aria-current=[is_current.then_some("true")] { (text) } }
    };
    html! {
        nav.choices aria-label="What to change" {
            @for owner in owners {
                @let text = html! { (owner.name()) @if let Owner::Rule(_) = owner { " " span.kind { "rule" } } };
                (link(Subject { of: Some(owner), new: String::new() }, text))
            }
            @for kind in ["group", "rule"] { (link(Subject { of: None, new: kind.into() }, html! { "+ New " (kind) })) }
        }
    }
}

fn page(viewer: &Viewer, state: &ClusterState, subject: &Subject, draft: &Draft, result: &Markup) -> Html {
    let line = |name: &str, label: &str, value: &str| {
        html! {
            div.field { label for=(name) { (label) } input id=(name) name=(name) value=(value.replace('\t', " ")) spellcheck="false" autocapitalize="none"; }
        }
    };
    let area = |name: &str, (label, hint): (&str, &str), value: &str| {
        html! {
            div.field {
                label for=(name) { (label) " " span.hint { (hint) } }
                textarea id=(name) name=(name) rows=(value.lines().count().clamp(1, 11) + 1) spellcheck="false" autocapitalize="none" { (value.trim().replace('\r', "").replace('\t', " ")) }
            }
        }
    };
    let form = html! {
        form.draft method="post" action=(subject.url(state.cluster.name.as_str())) {
            @if subject.of.is_none() { (line("name", "Name", &draft.name)) }
            (line("selector", "Selector", &draft.selector))
            (area("nodes", ("Nodes", "names or globs, one a line"), &draft.nodes))
            (area("labels", ("Labels", "KEY=VALUE"), &draft.labels))
            @if subject.is_group() { (area("controller_labels", ("Controller labels", "KEY=VALUE"), &draft.controller_labels)) }
            (area("taints", ("Taints", "KEY[=VALUE]:EFFECT"), &draft.taints))
            button.primary { "Preview" }
        }
    };
    let title =
        subject.of.as_ref().map_or(format!("New {}", subject.kind()), |owner| owner.name().to_string());
    let content = html! {
        (choices(state, subject))
        @if let Some(caution) = subject.caution(state) { p.alert.bad role="status" { (caution) } }
        div.pair.uneven { (parts::card(&title, &html! { "Only a preview" }, &form)) div #result { (result) } }
    };
    layout::in_cluster(viewer, state, Tab::WhatIf, None, &content)
}

pub async fn form(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(subject): Query<Subject>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let subject = subject.found_in(&state)?;
    let draft = subject.of.as_ref().map(|owner| Draft::stored(&state, owner).0).unwrap_or_default();
    let hint = "Edit the labels and taints, then preview. You will see which nodes change, which pods are evicted \
        or left with nowhere to run, and the YAML to commit.";
    Ok(page(&viewer, &state, &subject, &draft, &html! { div.card { (parts::empty(hint)) } }))
}

/// The preview, or why there is none. The form stays as it was sent in either case.
async fn plan(
    control: &Arc<Control>,
    viewer: &Viewer,
    state: &ClusterState,
    subject: &Subject,
    draft: &Draft,
) -> Result<Markup, Vec<String>> {
    let edited = subject
        .owner(state, draft)
        .and_then(|owner| draft.edit(state, &owner))
        .map_err(|fault| vec![fault])?;
    let request = ApplyRequest { objects: vec![edited.object.clone()], ..ApplyRequest::default() };
    let tree = Tree::from(&edited.object);
    let spelt = |problem: &Problem| in_file_words(&tree, problem).1;
    let texts = |problems: Vec<ProblemBody>| {
        problems.iter().map(|problem| spelt(&problem.to_problem())).collect::<Vec<_>>()
    };
    let (input, warnings) = request.decode().map_err(texts)?;
    let mut planned = control.applier.plan(&viewer.caller, &input).await.map_err(|error| match error {
        Error::Input(problems) => problems.iter().map(|(_, problem)| spelt(problem)).collect(),
        other => vec![other.to_string()],
    })?;
    let mut warnings = texts(warnings);
    warnings.extend(planned.problems.iter().map(|(_, problem)| spelt(problem)));
    let plan = planned.clusters.pop().ok_or_else(|| vec!["the cluster has been removed".to_owned()])?;
    Ok(preview::show(&plan.into(), &warnings, &edited))
}

pub async fn preview(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(subject): Query<Subject>,
    Form(draft): Form<Draft>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, &cluster).await?;
    let subject = subject.found_in(&state)?;
    let result = plan(&control, &viewer, &state, &subject, &draft).await;
    let result = result.unwrap_or_else(
        |faults| html! { @for fault in faults { p.alert.bad role="alert" { (layout::prose(&fault)) } } },
    );
    Ok(page(&viewer, &state, &subject, &draft, &result))
}
