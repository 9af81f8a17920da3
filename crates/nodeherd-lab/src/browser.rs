//! Headless Chromium, driven over WebDriver.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::tools::{debian, is_root, on_path};
use crate::{Process, Scratch, free_port, wait_for};

const TIMEOUT: Duration = Duration::from_mins(2);
/// The key under which WebDriver gives the id of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// It reaches loopback and nothing else.
const FLAGS: [&str; 14] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    // Processes that no page needs take most of the CPU.
    "--disable-extensions",
    "--disable-site-isolation-trials",
    "--disable-features=SpareRendererForSitePerProcess,BackForwardCache,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI",
    "--window-size=1280,900",
];

/// The Tab key, for [`Browser::press`].
pub const TAB: char = '\u{e004}';
/// The Enter key.
pub const ENTER: char = '\u{e007}';

/// One window with a profile of its own. Elements are named by CSS selectors.
pub struct Browser {
    http: Client,
    session: String,
    // The browser is in the driver's process group, and so ends with it.
    _driver: Process,
    _dir: Scratch,
}

fn call(http: &Client, method: Method, url: &str, body: Option<&Value>) -> Result<Value> {
    let request = http.request(method, url);
    let response = if let Some(body) = body { request.json(body) } else { request }.send()?;
    let status = response.status();
    let value = response.json::<Value>()?["value"].take();
    ensure!(status.is_success(), "{}", value["message"].as_str().unwrap_or("the driver failed"));
    Ok(value)
}

impl Browser {
    /// Installs Chromium and its driver, if they are missing.
    pub fn prepare() -> Result<()> {
        debian::ensure_installed(&[("chromium", "chromium"), ("chromedriver", "chromium-driver")])
    }

    /// Starts it.
    pub fn start() -> Result<Self> {
        Self::prepare()?;
        let dir = Scratch::new("browser")?;
        let port = free_port()?;
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", dir.path()).env("TMPDIR", dir.path());
        let driver = Process::spawn(&mut command, dir.join("driver.log"))?;
        let (http, url) = (
            crate::http::client().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?,
            format!("http://127.0.0.1:{port}"),
        );
        driver.wait_until("chromedriver", TIMEOUT, || {
            call(&http, Method::GET, &format!("{url}/status"), None).is_ok()
        })?;

        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", dir.join("profile").display()));
        // Chromium will not start as root with its sandbox on.
        flags.extend(is_root().then(|| "--no-sandbox".into()));
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": on_path("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
            // A dialog then fails the next command, whatever that is.
            "unhandledPromptBehavior": "dismiss and notify",
        }}});
        let session = call(&http, Method::POST, &format!("{url}/session"), Some(&capabilities))
            .with_context(|| format!("cannot start Chromium:\n{}", driver.log()))?;
        let id = session["sessionId"].as_str().context("the driver gave no session")?;
        Ok(Self { session: format!("{url}/session/{id}"), http, _driver: driver, _dir: dir })
    }

    fn get(&self, path: &str) -> Result<Value> {
        call(&self.http, Method::GET, &format!("{}/{path}", self.session), None)
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        call(&self.http, Method::POST, &format!("{}/{path}", self.session), Some(body))
    }

    fn devtools(&self, command: &str, parameters: &Value) -> Result<Value> {
        self.post("goog/cdp/execute", &json!({"cmd": command, "params": parameters}))
    }

    fn element(&self, using: &str, value: &str) -> Result<String> {
        let found = self.post("element", &json!({"using": using, "value": value}))?;
        Ok(format!("element/{}", found[ELEMENT].as_str().context("the driver gave no element")?))
    }

    /// Goes to a URL, and waits for the page.
    pub fn open(&self, url: &str) -> Result<()> {
        self.post("url", &json!({"url": url})).map(drop)
    }

    /// The URL of the page.
    pub fn url(&self) -> Result<String> {
        Ok(serde_json::from_value(self.get("url")?)?)
    }

    /// The value of a JavaScript expression. It is the driver's, so no policy of the page stops it.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text that each of some elements shows.
    pub fn texts(&self, css: &str) -> Result<Vec<String>> {
        let all = format!("[...document.querySelectorAll({})].map(it => it.innerText)", json!(css));
        Ok(serde_json::from_value(self.evaluate(&all)?)?)
    }

    /// Does something that leads to another page, and waits for that. The driver alone does not
    /// wait for a form that is yet to be sent.
    pub fn leaving(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        self.evaluate("document.isOld = true")?;
        action()?;
        let has_arrived = || self.evaluate("!document.isOld && document.readyState == 'complete'");
        wait_for("the next page", TIMEOUT, || Ok((has_arrived()? == true).then_some(())))
    }

    /// Clicks an element that leads to another page.
    pub fn click(&self, css: &str) -> Result<()> {
        let element = self.element("css selector", css)?;
        self.leaving(|| self.post(&format!("{element}/click"), &json!({})).map(drop))
    }

    /// Follows the first link whose text holds this.
    pub fn follow(&self, text: &str) -> Result<()> {
        let element = self.element("partial link text", text)?;
        self.leaving(|| self.post(&format!("{element}/click"), &json!({})).map(drop))
    }

    /// Types into a field, in place of what it holds.
    pub fn fill(&self, css: &str, text: &str) -> Result<()> {
        let element = self.element("css selector", css)?;
        self.post(&format!("{element}/clear"), &json!({}))?;
        self.post(&format!("{element}/value"), &json!({"text": text})).map(drop)
    }

    /// Presses a key, wherever the focus is.
    pub fn press(&self, key: char) -> Result<()> {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.post("actions", &json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}))
            .map(drop)
    }

    /// Says that the user prefers a dark scheme, or a light one.
    pub fn set_dark(&self, is_dark: bool) -> Result<()> {
        let scheme = json!({"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }});
        self.devtools("Emulation.setEmulatedMedia", &json!({"features": [scheme]})).map(drop)
    }

    /// Has the window be that of a phone, or again that of a desktop.
    pub fn set_phone(&self, is_phone: bool) -> Result<()> {
        if is_phone {
            let screen = json!({"width": 360, "height": 720, "deviceScaleFactor": 1, "mobile": false});
            self.devtools("Emulation.setDeviceMetricsOverride", &screen).map(drop)
        } else {
            self.devtools("Emulation.clearDeviceMetricsOverride", &json!({})).map(drop)
        }
    }

    /// Delays every answer, as a distant server would.
    pub fn set_latency(&self, milliseconds: u32) -> Result<()> {
        let conditions = json!({"offline": false, "latency": milliseconds, "downloadThroughput": -1, "uploadThroughput": -1});
        self.devtools("Network.enable", &json!({}))?;
        self.devtools("Network.emulateNetworkConditions", &conditions).map(drop)
    }

    /// Presses the Back button.
    pub fn back(&self) -> Result<()> {
        self.post("back", &json!({})).map(drop)
    }

    /// Sets a cookie for a site.
    pub fn set_cookie(&self, url: &str, name: &str, value: &str) -> Result<()> {
        self.devtools("Network.setCookie", &json!({"url": url, "name": name, "value": value})).map(drop)
    }

    /// Forgets every cookie.
    pub fn clear_cookies(&self) -> Result<()> {
        self.devtools("Network.clearBrowserCookies", &json!({})).map(drop)
    }

    /// What the browser has logged since the last call, policy violations included.
    pub fn log(&self) -> Result<Vec<String>> {
        let entries: Vec<Value> = serde_json::from_value(self.post("se/log", &json!({"type": "browser"}))?)?;
        Ok(entries.iter().map(|entry| entry["message"].as_str().unwrap_or_default().into()).collect())
    }

    /// Saves the whole page as a PNG.
    pub fn screenshot(&self, path: &Path) -> Result<()> {
        let size = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")?;
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let shot =
            self.devtools("Page.captureScreenshot", &json!({"clip": clip, "captureBeyondViewport": true}))?;
        Ok(fs::write(path, STANDARD.decode(shot["data"].as_str().context("the driver gave no picture")?)?)?)
    }
}
