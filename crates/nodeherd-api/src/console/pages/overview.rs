//! The first page: whether anything needs a person, and how each cluster stands.

use axum::Extension;
use axum::extract::{Query, State};
use maud::html;

use super::cluster::contents;
use super::{Page, Place, Service, Who, attention, progress};
use crate::console::ROOT;
use crate::console::view::layout::{self, Section};
use crate::console::view::links;
use crate::console::view::paging::Sheet;
use crate::console::view::parts::{self, count};

const ROWS: usize = 50;

pub async fn show(State(control): Service, Extension(viewer): Who, Query(place): Query<Place>) -> Page {
    let all = control.clusters.list(&viewer.caller).await?;
    let watched = all.iter().map(|state| (state.clone(), None)).collect();
    let status = crate::attention::gather(&control, &viewer.caller, watched, true).await?;
    let (urgent, under_way): (Vec<_>, Vec<_>) =
        status.attention.iter().partition(|item| item.reason.needs_a_person());
    let title = match urgent.len() {
        0 => "Nothing needs you".into(),
        1 => "1 thing needs you".into(),
        things => format!("{} need you", count(things, "thing")),
    };
    let sheet = Sheet::of(&all, ROWS, &place.page);
    let rows = html! {
        @for state in sheet.items {
            @let cluster = &state.cluster;
            li {
                div {
                    a.name href=(links::cluster(cluster.name.as_str(), &[])) { (cluster.name) }
                    p.hint { (contents(state)) " · project " bdi { (cluster.project) } }
                    p.hint { (cluster.api_address) }
                }
                (progress::of_cluster(state))
            }
        }
    };
    let content = html! {
        div.heading { h1.title { (title) } }
        div #attention { @if !urgent.is_empty() { div.card { (attention::list(&all, &urgent)) } } }
        @if all.is_empty() {
            div.card { (parts::empty("There is no cluster yet. `nodeherd cluster add NAME --kubeconfig FILE` registers one.")) }
        } @else {
            (parts::card(&count(all.len(), "cluster"), &html! {}, &html! { ul.rows { (rows) } }))
            (sheet.pager(ROOT))
        }
        @if !under_way.is_empty() { (parts::card("Under way", &html! {}, &attention::list(&all, &under_way))) }
    };
    Ok(layout::page(&viewer, Some(Section::Overview), "Overview", &content).live())
}
