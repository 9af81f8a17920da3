//! The web console: pages rendered here, with no outside asset. It changes nothing.
//!
//! Every page works with no script. The one script fetches a page again, to keep it up to date.
//!
//! ```text
//! guard (Host, Origin) -> session (cookie -> credential -> caller) -> a page -> the API's own use cases
//! ```

mod form;
mod guard;
mod pages;
mod session;
mod view;
mod viewer;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use nodeherd_control::Control;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_wire::v1::Errors;
use tower::ServiceExt;

pub use self::guard::HostName;
pub use self::session::{cookie_name, packed};
use self::view::layout;
use crate::error::{Failure, Reply};
use crate::{Api, Peer};

pub const ROOT: &str = "/console";
pub const SIGN_IN: &str = "/console/sign-in";
const SIGN_OUT: &str = "/console/sign-out";

pub const OFF: &str = "this server has no console; start it without --no-console";

/// The settings of the web console.
#[derive(Debug, Clone)]
pub struct Console {
    /// The URL at which others reach the server.
    pub url: String,
    /// The other names by which browsers reach it, besides those of loopback.
    pub hosts: Vec<HostName>,
}

/// The console, ready to answer.
pub struct Site {
    settings: Console,
    /// What needs no session.
    open: Router,
    pages: Router,
}

impl Site {
    pub fn new(settings: Console, control: Arc<Control>) -> Self {
        let open = session::routes().merge(view::assets::routes()).with_state(control.clone());
        Self { settings, open, pages: pages::routes().with_state(control) }
    }

    /// The URL that sign-in links start with. A browser will not go to the address for "any".
    pub fn url(&self) -> String {
        self.settings.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    }

    async fn route(&self, control: &Control, mut request: Request) -> Reply<Response> {
        guard::check(&self.settings, &request)?;
        let path = request.uri().path();
        if matches!(path, SIGN_IN | SIGN_OUT) || view::assets::serves(path) {
            let Ok(response) = self.open.clone().oneshot(request).await;
            return Ok(response);
        }
        let Some(viewer) = session::viewer(control, request.headers()).await? else {
            return Ok(session::ask_to_sign_in(request.uri(), request.headers()));
        };
        let cluster = path.strip_prefix("/console/clusters/").and_then(|rest| rest.split('/').next());
        let cluster =
            cluster.map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned());
        request.extensions_mut().insert(viewer.clone());
        let Ok(mut response) = self.pages.clone().oneshot(request).await;
        // A page that fails keeps its cluster's tabs, and says so if the cluster is out.
        if let Some(cluster) = cluster.filter(|_| !response.status().is_success())
            && let Ok(state) = control.clusters.get(&viewer.caller, &cluster).await
        {
            response.extensions_mut().insert(state);
        }
        response.extensions_mut().insert(viewer);
        Ok(response)
    }
}

/// Whether a path is the console's, which has a sign-in of its own.
pub fn serves(path: &str) -> bool {
    path.strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Answers a request for such a path.
pub async fn answer(api: Api, _: Peer, request: Request) -> Response {
    let Some(site) = &api.console else { return Failure::new(StatusCode::NOT_FOUND, OFF).into_response() };

    let response = site.route(&api.control, request).await.unwrap_or_else(IntoResponse::into_response);
    let mut response = as_page(response).await;
    guard::add_headers(response.headers_mut());
    response
}

/// Pages fail as routes of the API do, with the same status and words. This puts those on a page.
async fn as_page(response: Response) -> Response {
    let is_page = response.headers().get(header::CONTENT_TYPE).is_some_and(|header| header == layout::HTML);
    if is_page || response.status().as_u16() < 400 {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let message = match serde_json::from_slice::<Errors>(&text) {
        Ok(Errors { errors, .. }) => errors.into_iter().map(|error| error.title).collect(),
        // The router's own words are about its types.
        Err(_) => "the console has no page at this address; follow a link from its first page".to_owned(),
    };
    let state = parts.extensions.get::<Arc<ClusterState>>().map(Arc::as_ref);
    let page = layout::failure(parts.extensions.get(), state, parts.status, &message);
    let mut response = (parts.status, page).into_response();
    for name in [header::ALLOW, header::WWW_AUTHENTICATE] {
        response.headers_mut().extend(parts.headers.get(&name).map(|value| (name, value.clone())));
    }
    response
}
