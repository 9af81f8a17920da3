//! The HTTP API.
//!
//! ```text
//! listen (socket, TCP, TLS) -> front (path, version, credential, limits) -> a route -> a use case
//! ```

mod admission;
mod attention;
mod autoscaler;
mod console;
mod credential;
mod error;
mod extract;
mod front;
mod listen;
mod lxd;
mod openapi;
mod peer;
mod root;
mod slots;
pub mod tls;
mod v1;

use std::sync::Arc;

use axum::Router;
use nodeherd_control::Control;
use utoipa_axum::router::OpenApiRouter;

pub use self::console::{Console, HostName, cookie_name};
pub use self::listen::{Listener, listen};
pub use self::openapi::openapi;
pub use self::peer::Peer;

/// The whole API. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    control: Arc<Control>,
    router: Router,
    console: Option<Arc<console::Site>>,
}

impl Api {
    /// Puts the API in front of a service.
    pub fn new(control: Arc<Control>) -> Self {
        let router = routes()
            .split_for_parts()
            .0
            .merge(lxd::routes())
            .route_layer(axum::middleware::from_fn(front::name_route))
            .fallback(v1::unserved)
            .layer(axum::extract::DefaultBodyLimit::disable());
        Self { router: router.with_state(control.clone()), control, console: None }
    }

    /// Serves the web console too.
    #[must_use]
    pub fn with_console(self, console: Console) -> Self {
        let site = Arc::new(console::Site::new(console, self.control.clone()));
        Self { router: self.router.layer(axum::Extension(site.clone())), console: Some(site), ..self }
    }
}

/// The routes outside `/1.0` are added only here, each with its description, so the OpenAPI document lists them all.
fn routes() -> OpenApiRouter<Arc<Control>> {
    root::routes().merge(admission::routes()).merge(v1::routes())
}
