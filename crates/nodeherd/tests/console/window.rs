//! The one browser, which tests take turns on.

use std::ops::Deref;
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use nodeherd_lab::browser::Browser;

use crate::common::{Server, eventually};
use crate::visitor::Visitor;

static BROWSER: LazyLock<Mutex<Browser>> = LazyLock::new(|| Mutex::new(Browser::start().unwrap()));

/// What is wrong with the document, and with its frame unless that is in the middle of a refresh.
const FAULTS: &str = r"[
    ...[...document.querySelectorAll('script:not([src^=\x22/console/live.js\x22]), style, [style], [onerror], img:not([src$=\x22icon.svg\x22])')]
        .map(it => it.outerHTML),
    ...[...document.querySelectorAll('input:not([type=hidden]), textarea')].filter(it => !it.labels.length).map(it => it.outerHTML),
    .../[\u202a-\u202e\u2066-\u2069]/.test(document.documentElement.outerHTML) ? ['a bidi control'] : [],
    ...[document.documentElement, ...document.querySelectorAll('.scroll, .card')].filter(it => it.scrollWidth > it.clientWidth)
        .map(it => 'too wide: ' + it.innerText.slice(0, 80)),
    ...document.styleSheets.length == 1 ? [] : ['no style sheet'],
    ...document.querySelectorAll('h1').length == 1 ? [] : ['not one h1'],
]";

pub struct Window(MutexGuard<'static, Browser>);

impl Deref for Window {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.0
    }
}

impl Drop for Window {
    /// A live frame would go on refreshing.
    fn drop(&mut self) {
        self.open("about:blank").ok();
    }
}

impl Window {
    /// With no cookie and an empty log.
    pub fn new() -> Self {
        let window = Self(BROWSER.lock().unwrap_or_else(PoisonError::into_inner));
        window.clear_cookies().unwrap();
        window.set_phone(false).unwrap();
        window.set_latency(0).unwrap();
        window.log().unwrap();
        window
    }

    /// At a page, as the admin. The sign-in pages have tests of their own, and are spared here.
    pub fn at(server: &Server, path: &str) -> Self {
        let (cookie, url) =
            (Visitor::signed_in(&server.url, &server.token).cookie, format!("{}{path}", server.url));
        let (window, (name, value)) = (Self::new(), cookie.split_once('=').unwrap());
        window.set_cookie(&server.url, name, value).unwrap();
        window.open(&url).unwrap();
        window
    }

    pub fn text(&self, css: &str) -> String {
        self.texts(css).unwrap().join("\n")
    }

    /// The cells of the first table row that holds `text`.
    #[track_caller]
    pub fn row(&self, text: &str) -> String {
        let rows = self.texts("tbody tr, .verdicts li").unwrap();
        rows.iter()
            .find(|row| row.contains(text))
            .unwrap_or_else(|| panic!("no {text:?} in {rows:#?}"))
            .clone()
    }

    /// The text of the live frame. It is empty in the middle of a refresh.
    pub fn progress(&self, name: &str) -> String {
        let rows = self.texts(".rows li").unwrap();
        let row = rows.iter().find(|row| row.starts_with(name)).cloned().unwrap_or_default();
        row.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Waits, with no reload, until the text that `read` gives has all these parts.
    #[track_caller]
    pub fn comes_to_say(&self, read: impl Fn(&Self) -> String, parts: &[&str]) {
        let lacking = || Some(read(self)).filter(|text| !parts.iter().all(|part| text.contains(part)));
        eventually(lacking, None::<String>);
    }

    pub fn main(&self) -> String {
        self.text("main").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn preview(&self, fields: &[(&str, &str)]) -> String {
        for (field, text) in fields {
            self.fill(&format!("#{field}"), text).unwrap();
        }
        self.click("button.primary").unwrap();
        self.text("#result").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Asserts that nothing was injected or ran, and that the browser refused nothing. Returns the page's text.
    #[track_caller]
    pub fn check(&self, name: &str) -> String {
        for is_phone in [true, false] {
            self.set_phone(is_phone).unwrap();
            assert_eq!(
                self.evaluate(FAULTS).unwrap(),
                serde_json::json!([]),
                "{name}, on a phone: {is_phone}"
            );
            if let Some(directory) = std::env::var_os("NODEHERD_SCREENSHOTS").filter(|_| is_phone) {
                self.screenshot(&Path::new(&directory).join(format!("{name}-phone.png"))).unwrap();
            }
        }
        let mut log = self.log().unwrap();
        log.retain(|line| {
            !line.contains("the server responded with a status of ") && !line.contains("ERR_CONNECTION_")
        });
        assert!(log.is_empty(), "{name}: {log:#?}");
        if let Some(directory) = std::env::var_os("NODEHERD_SCREENSHOTS") {
            for (scheme, is_dark) in [("dark", true), ("light", false)] {
                self.set_dark(is_dark).unwrap();
                self.screenshot(&Path::new(&directory).join(format!("{name}-{scheme}.png"))).unwrap();
            }
        }
        self.text("body")
    }
}
