//! The what-if form. It is planned by the use case behind `/v1/plan`, and so stores nothing.
//!
//! A draft travels in the page's address, so that Back works and signing in again loses nothing.

use axum::Extension;
use axum::extract::{Path, Query, State};
use heck::ToLowerCamelCase;
use maud::{Markup, html};
use nodeherd_control::{Control, Error, find_group, find_rule};
use nodeherd_core::model::cluster::{ClusterState, Lifecycle};
use nodeherd_core::model::name::{Name, Owner};
use nodeherd_core::model::problem::Problem;
use nodeherd_core::status::condition_of;
use nodeherd_wire::decode::camel_case_fields;
use nodeherd_wire::v1::{ApplyRequest, ProblemBody};
use serde::Deserialize;

use super::draft::{Draft, Fault, Stored, Texts};
use super::fields::{self, Field, Kind};
use super::preview::{self, Previewed};
use super::{Page, Service, Who, progress};
use crate::console::form::Form;
use crate::console::view::layout::{self, Tab, prose};
use crate::console::view::{links, parts};
use crate::console::viewer::Viewer;
use crate::error::Reply;

/// How many groups and rules are offered. Each has a link on its own page.
const CHOICES: usize = 30;

/// A longer draft is posted. Escaping can triple it, and proxies commonly take addresses of 8 KiB.
const LONGEST_IN_ADDRESS: usize = 2000;

const INTRODUCTION: &str = "Edit the fields, then preview. You will see which nodes and machines change, which pods are \
    evicted or left with nowhere to run, and the YAML to commit.";

/// What the form is about: something that is stored, or a new `group` or `rule`.
#[derive(Deserialize)]
pub struct Subject {
    of: Option<Owner>,
    #[serde(default)]
    new: String,
}

impl Subject {
    fn new_kind(&self) -> &'static str {
        if self.new == "group" { "group" } else { "rule" }
    }

    fn parameter(&self) -> (&'static str, String) {
        self.of.as_ref().map_or(("new", self.new_kind().into()), |owner| ("of", owner.to_string()))
    }

    fn url(&self, cluster: &str) -> String {
        let (name, value) = self.parameter();
        links::with(&links::cluster(cluster, &["what-if"]), &[(name, &value)])
    }

    fn found_in(self, state: &ClusterState) -> Reply<Self> {
        // A name that has been through the form comes back as the page spelt it.
        let is_spelt_so = |owner: &Owner| {
            self.of.as_ref().is_some_and(|of| of.to_string() == layout::visible(&owner.to_string()))
        };
        let of = match progress::sources(state).into_iter().find(is_spelt_so).as_ref().or(self.of.as_ref()) {
            Some(Owner::Group(name)) => Some(find_group(state, name.as_str())?.owner()),
            Some(Owner::Rule(name)) => Some(find_rule(state, name.as_str())?.owner()),
            Some(Owner::Operation(_)) | None => None,
        };
        Ok(Self { of, ..self })
    }

    fn caution(&self, state: &ClusterState) -> Option<String> {
        let Some(Owner::Group(name)) = &self.of else { return None };
        let group = state.groups.get(name)?;
        if group.life == Lifecycle::Deleting {
            return Some("This group is being deleted. Applying its YAML brings it back.".into());
        }
        let start = if group.in_force().is_some() { "its last valid revision" } else { "its other fields" };
        Some(format!("The form starts from {start}, since {}.", group.spec.label_faults().next()?))
    }

    fn named(&self, name: Name) -> Owner {
        if self.new_kind() == "group" { Owner::Group(name) } else { Owner::Rule(name) }
    }

    fn owner(&self, state: &ClusterState, name: &str) -> Result<Owner, String> {
        if let Some(owner) = &self.of {
            return Ok(owner.clone());
        }
        let owner = self.named(name.trim().parse().map_err(|fault| format!("{fault}"))?);
        match condition_of(state, &owner) {
            Some(_) => Err(format!("{owner} exists; choose it above, or another name")),
            None => Ok(owner),
        }
    }
}

fn choices(state: &ClusterState, subject: &Subject) -> Markup {
    let cluster = state.cluster.name.as_str();
    let mut owners = progress::sources(state);
    owners.truncate(CHOICES);
    owners.extend(subject.of.clone().filter(|owner| !owners.contains(owner)));
    let link = |other: Subject, text: Markup| {
        let is_current = other.parameter() == subject.parameter();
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

fn input(field: &Field, text: &str, faults: &[Fault]) -> Markup {
    let name = field.name;
    let own: Vec<_> =
        faults.iter().filter(|fault| fault.field.is_some_and(|other| other.name == name)).collect();
    let invalid = (!own.is_empty()).then_some("true");
    let fault_id = invalid.map(|_| format!("{name}-fault"));
    let text = text.trim().replace('\r', "").replace('\t', " ");
    // Messages name a field as a file does.
    let key = (!field.key.eq_ignore_ascii_case(field.label)).then_some(field.key);
    let hints: Vec<_> = key.into_iter().chain(field.hint()).collect();
    html! {
        div.field.short[matches!(field.kind, Kind::Number)].check[field.kind == Kind::Checkbox] {
            label for=(name) { (field.label) " " span.hint { (hints.join(": ")) } }
            @match field.kind {
                Kind::Checkbox => { input id=(name) name=(name) type="checkbox" checked[!text.is_empty()]; },
                Kind::Text | Kind::Number => {
                    input id=(name) name=(name) value=(text) spellcheck="false" autocapitalize="none"
                        aria-invalid=[invalid] aria-describedby=[&fault_id];
                },
                Kind::Nodes | Kind::Groups | Kind::Labels | Kind::Taints | Kind::Annotations => {
                    textarea id=(name) name=(name) rows=(text.lines().count().clamp(1, 11) + 1) spellcheck="false"
                        autocapitalize="none" aria-invalid=[invalid] aria-describedby=[&fault_id] { (text) }
                },
            }
            @if let Some(id) = &fault_id { div.fault id=(id) { @for fault in own { p { (prose(&fault.message)) } } } }
        }
    }
}

fn overtaken(stored: &Stored, draft: &Draft) -> Markup {
    html! {
        @for (field, is_edited) in &draft.overtaken {
            p.alert.notice role="status" {
                "Someone has changed " strong { (field.label) } " since you opened this form. "
                @if *is_edited {
                    @let now = stored.fields.iter().find(|(other, _)| other.name == field.name).map(|(_, text)| text.replace('\n', ", "));
                    "Your text would undo that. What is stored now: " code { (now.unwrap_or_default()) }
                } @else {
                    "The form and the YAML now have that change."
                }
            }
        }
    }
}

/// Plans the draft, and returns the preview.
async fn plan(
    control: &Control,
    viewer: &Viewer,
    stored: &Stored,
    previewed: &Previewed<'_>,
) -> Result<Markup, Vec<Fault>> {
    let fault = |problem: &Problem| {
        let key = problem.path.first().map(|key| key.to_lower_camel_case()).unwrap_or_default();
        let field = stored.fields.iter().map(|(field, _)| *field).find(|field| field.key == key);
        let message = if field.is_some() { problem.message.clone() } else { problem.to_string() };
        Fault { field, message: camel_case_fields(&message) }
    };
    let faults = |problems: Vec<ProblemBody>| {
        problems.iter().map(|problem| fault(&problem.to_problem())).collect::<Vec<_>>()
    };
    let general = |message: String| vec![Fault { field: None, message }];

    let request = ApplyRequest { objects: vec![previewed.edited.object.clone()], ..ApplyRequest::default() };
    let (input, warnings) = request.decode().map_err(faults)?;
    let mut planned =
        control.applier.plan_own_impact(&viewer.caller, &input).await.map_err(|error| match error {
            Error::Input(problems) => problems.iter().map(|(_, problem)| fault(problem)).collect(),
            other => general(other.to_string()),
        })?;
    let warnings =
        faults(warnings).into_iter().chain(planned.problems.iter().map(|(_, problem)| fault(problem)));
    let warnings: Vec<_> = warnings.map(|warning| warning.to_string()).collect();
    let plan = planned.clusters.pop().ok_or_else(|| general("the cluster has been removed".into()))?;
    Ok(preview::show(&plan.into(), &warnings, previewed))
}

async fn show(
    control: &Control,
    viewer: &Viewer,
    cluster: &str,
    subject: Subject,
    sent: Option<Texts>,
) -> Page {
    let state = control.clusters.get(&viewer.caller, cluster).await?;
    let subject = subject.found_in(&state)?;
    let texts = sent.clone().unwrap_or_default();
    let name = texts.get(fields::NAME.name).map_or("", String::as_str);
    let owner = subject.owner(&state, name);
    let stored = match &owner {
        Ok(owner) => Stored::of(&state, owner),
        Err(_) => Stored::blank(&state, &subject.named(Name::default_project())),
    };
    let draft = stored.draft(&texts);
    let outcome = async {
        if sent.is_none() {
            return Ok(html! { div.card { (parts::empty(INTRODUCTION)) } });
        }
        let owner = owner.map_err(|message| vec![Fault { field: Some(&fields::NAME), message }])?;
        let edited = stored.edit(&draft)?;
        let previewed = Previewed {
            state: &state,
            owner: &owner,
            edited: &edited,
            has_files: control.gitops.has_files(),
        };
        plan(control, viewer, &stored, &previewed).await
    };
    let (result, faults) =
        outcome.await.map_or_else(|faults| (html! {}, faults), |result| (result, Vec::new()));

    let is_long = draft.texts.values().map(String::len).sum::<usize>() > LONGEST_IN_ADDRESS;
    let (parameter, value) = subject.parameter();
    let form = html! {
        form.draft method=(if is_long { "post" } else { "get" }) action={ (subject.url(state.cluster.name.as_str())) "#result" } {
            input type="hidden" name=(parameter) value=(value);
            input type="hidden" name="base" value=(draft.base);
            @if subject.of.is_none() { (input(&fields::NAME, name, &faults)) }
            @for (field, _) in &stored.fields { (input(field, draft.texts.get(field.name).map_or("", String::as_str), &faults)) }
            button.primary { "Preview" }
        }
    };
    let title =
        subject.of.as_ref().map_or(format!("New {}", subject.new_kind()), |owner| owner.name().to_string());
    let content = html! {
        (choices(&state, &subject))
        @if let Some(caution) = subject.caution(&state) { p.alert.bad role="status" { (caution) } }
        div.pair.uneven {
            (parts::card(&title, &html! { "Only a preview" }, &form))
            div #result {
                (overtaken(&stored, &draft))
                @for fault in &faults {
                    p.alert.bad role="alert" {
                        @if let Some(field) = fault.field { a href={ "#" (field.name) } { (field.label) } ": " }
                        (prose(&fault.message))
                    }
                }
                (result)
            }
        }
    };
    Ok(layout::in_cluster(viewer, &state, Some(Tab::WhatIf), None, &content))
}

pub async fn get(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(subject): Query<Subject>,
    Query(texts): Query<Texts>,
) -> Page {
    let is_sent = texts.keys().any(|name| !["of", "new"].contains(&name.as_str()));
    Box::pin(show(&control, &viewer, &cluster, subject, is_sent.then_some(texts))).await
}

pub async fn post(
    State(control): Service,
    Extension(viewer): Who,
    Path(cluster): Path<String>,
    Query(subject): Query<Subject>,
    Form(texts): Form<Texts>,
) -> Page {
    Box::pin(show(&control, &viewer, &cluster, subject, Some(texts))).await
}
