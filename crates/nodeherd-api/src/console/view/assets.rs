//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::routing::get;
use http::header;
use nodeherd_control::Control;
use nodeherd_core::model::text::digest;

const STYLE: &str = concat!(include_str!("base.css"), include_str!("parts.css"), include_str!("states.css"));
const STYLE_PATH: &str = "/console/style.css";
pub const ICON_PATH: &str = "/console/icon.svg";
const SCRIPT: &str = include_str!("live.js");
const SCRIPT_PATH: &str = "/console/live.js";

/// It names the content, so a browser may keep it, and a frame that refreshes does not flicker.
pub static STYLE_URL: LazyLock<String> = LazyLock::new(|| format!("{STYLE_PATH}?{}", digest(STYLE, 12)));
pub static SCRIPT_URL: LazyLock<String> = LazyLock::new(|| format!("{SCRIPT_PATH}?{}", digest(SCRIPT, 12)));

pub fn serves(path: &str) -> bool {
    matches!(path, STYLE_PATH | ICON_PATH | SCRIPT_PATH)
}

pub fn routes() -> Router<Arc<Control>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=86400")], text))
    };
    Router::new()
        .route(STYLE_PATH, asset("text/css; charset=utf-8", STYLE))
        .route(SCRIPT_PATH, asset("text/javascript; charset=utf-8", SCRIPT))
        .route(ICON_PATH, asset("image/svg+xml", include_str!("icon.svg")))
}
