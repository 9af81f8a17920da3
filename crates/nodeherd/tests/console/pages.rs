//! The main paths, as a user walks them.

use nodeherd_lab::browser::{ENTER, TAB};
use nodeherd_lab::stub::Stub;
use serde_json::json;

use crate::common::{assert_says, eventually};
use crate::site::{HOSTILE, SECRET, SITE, SPELT, hostile, object, page};
use crate::window::Window;

#[test]
fn links_lead_from_the_clusters_to_a_node_and_hostile_names_stay_text() {
    let (link, window) = (SITE.user.ok(&["console"]), Window::new());
    window.open(link.trim()).unwrap();
    assert_says(&window.check("link"), &["local", "all projects"]);
    window.click("button").unwrap();
    assert_says(&window.check("clusters"), &[&format!("c {SPELT}"), "shop"]);
    window.follow("c \"'>").unwrap();
    assert_says(
        &window.check("groups"),
        &[&format!("g {SPELT}"), "Selects chip=gpu", "dedicated=gpu:NoSchedule"],
    );
    window.comes_to_say(|window| window.progress("g "), &["In step 2 nodes"]);

    window.follow("g \"'>").unwrap();
    assert_says(&window.check("group"), &["workload=gpu", "Revision 2, changed", "Revision 1, created"]);
    window.follow("List its nodes").unwrap();
    assert_eq!(window.texts("tbody th").unwrap(), ["gpu-1", "gpu-2"]);
    window.fill("#name", "GPU-2").unwrap();
    window.click("button.primary").unwrap();
    assert_eq!(window.texts("tbody th").unwrap(), ["gpu-2"]);
    window.follow("gpu-2").unwrap();
    window.check("node");
    assert_says(&window.row("spot"), &["outranked", "has the higher priority, 5 against 0"]);
    assert_says(&window.row(&format!("r {SPELT}")), &["no match", "rack=a fails"]);
    assert_says(&window.row("workload"), &["arrived", SPELT, "nodeLabels"]);
    assert_says(&window.row("team"), &["ml", "not ours"]);

    window.follow("r \"'>").unwrap();
    assert_says(&window.check("rule"), &["Selects rack=a", "row=1"]);
    window.follow("History").unwrap();
    assert!(!window.check("history").contains(SECRET));
    assert_says(&window.row("nodeLabels.driver"), &["Revision 2", "old", "new", "by local"]);
    window.follow("made").unwrap();
    let made = window.check("made");
    assert!(made.contains(&format!("note=m {SPELT}")) && !made.contains(SECRET), "{made}");

    eventually(|| SITE.user.json(&["host", "show", "fast-1"])["status"].clone(), "Offline");
    window.follow("Overview").unwrap();
    assert_says(&window.row("fast-1"), &["unreachable", "host remove fast-1"]);
    window.follow("Hosts").unwrap();
    assert_says(&window.check("hosts"), &["@default", "@fast", &format!("hg {SPELT}")]);
    assert_says(&window.row("fast-1"), &[&format!("h {SPELT}"), "offline", "shop/till", "ledger"]);
    window.follow("Audit log").unwrap();
    assert_says(&window.check("audit"), &["POST /v1/apply", &format!("group/g {SPELT} changed")]);

    window.open(&format!("{}{}", SITE.server.url, page("/nodes/gone"))).unwrap();
    assert_says(&window.check("missing"), &["node \"gone\" could not be found", "Sign out"]);
}

#[test]
fn the_selector_box_lists_matches_and_shows_them_on_the_map() {
    let window = Window::at(&SITE.server, &page("/nodes"));
    window.fill("#selector", "chip in (gpu,tpu),!node-role.kubernetes.io/control-plane").unwrap();
    window.leaving(|| window.press(ENTER)).unwrap();
    assert_says(&window.check("nodes"), &["2 of 7 nodes match", "chip=gpu"]);
    assert_eq!(window.texts("tbody th").unwrap(), ["gpu-1", "gpu-2"]);

    window.click("button[formaction$=map]").unwrap();
    window.check("map");
    assert_eq!([".marks a", ".marks a:not(.dim)"].map(|css| window.texts(css).unwrap().len()), [7, 2]);
    window.click(".marks a").unwrap();
    assert_eq!(window.text("h1"), "gpu-1");

    window.follow("Nodes").unwrap();
    window.fill("#selector", HOSTILE).unwrap();
    window.click("button.primary").unwrap();
    window.check("bad-selector");
    assert_says(&window.text("[role=alert]"), &["selector"]);
    assert_eq!(window.evaluate("document.querySelector('#selector').value").unwrap(), SPELT);
}

#[test]
fn progress_moves_by_itself_and_leaves_the_focus_alone() {
    let (site, cluster) = (&*SITE, hostile("c"));
    site.user.ok(&["nodegroup", "pause", &cluster, "live"]);
    site.apply(
        &[object("NodeGroup", "live", json!({"nodes": ["live-*"], "nodeLabels": {"step": "two"}}))],
        &["--no-wait"],
    );
    let window = Window::at(&site.server, &page(""));
    window.comes_to_say(|window| window.progress("live"), &["Paused 0 of 2 nodes in step"]);
    window.check("paused");
    window.evaluate("(window.focused = document.querySelector('.rows a')).focus()").unwrap();
    site.user.ok(&["nodegroup", "resume", &cluster, "live"]);
    window.comes_to_say(|window| window.progress("live"), &["In step 2 nodes"]);
    assert_eq!(window.evaluate("document.activeElement === window.focused").unwrap(), true);

    window.evaluate("document.querySelector('#live button').focus()").unwrap();
    window.press(ENTER).unwrap();
    assert_says(&window.text("#live"), &["Not updating, as of", "Go live"]);
}

#[test]
fn the_keyboard_alone_signs_in_comes_back_to_the_page_and_signs_out() {
    let (site, window) = (&*SITE, Window::new());
    let url = format!("{}{}", site.server.url, page("/history"));
    window.open(&url).unwrap();
    window.check("sign-in");
    eventually(|| window.evaluate("document.activeElement.id").unwrap(), "token");
    window.fill("#token", HOSTILE).unwrap();
    window.leaving(|| window.press(ENTER)).unwrap();
    assert_says(&window.check("refused"), &["The token is unknown"]);
    window.fill("#token", &site.server.token).unwrap();
    window.leaving(|| window.press(ENTER)).unwrap();
    assert_eq!(window.url().unwrap(), url);
    assert_eq!(window.evaluate("document.cookie").unwrap(), "");

    let stops = [(); 6].map(|()| {
        window.press(TAB).unwrap();
        window.text(":focus-visible")
    });
    assert_eq!(stops, ["Skip to the content", "nodeherd", "Overview", "Hosts", "Audit log", "Sign out"]);
    window.leaving(|| window.press(ENTER)).unwrap();
    window.open(&site.server.url).unwrap();
    assert_eq!(
        (window.url().unwrap(), window.text("h1")),
        (format!("{}/console", site.server.url), "Sign in".into())
    );
}

#[test]
fn the_scheme_follows_the_users_preference() {
    let (site, window) = (&*SITE, Window::new());
    window.open(&format!("{}/console/sign-in", site.server.url)).unwrap();
    let [dark, light] = [true, false].map(|is_dark| {
        window.set_dark(is_dark).unwrap();
        let red = window.evaluate(r"+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]");
        red.unwrap().as_u64().unwrap()
    });
    assert!(dark < 64 && light > 192, "{dark} and {light}");
}

/// It also shows that the log, on which every other test relies, hears of violations.
#[test]
fn markup_that_did_get_in_would_neither_run_nor_load_anything() {
    let (site, window) = (&*SITE, Window::new());
    let elsewhere = Stub::start(|_| None).unwrap();
    window.open(&format!("{}/console/sign-in", site.server.url)).unwrap();
    let markup = format!("<img src={}/x onerror='window.ran = true'>", elsewhere.url());
    window.evaluate(&format!("document.body.insertAdjacentHTML('beforeend', {})", json!(markup))).unwrap();
    let mut log = Vec::new();
    let violations = || {
        log.extend(window.log().unwrap());
        log.iter().filter(|line| line.contains("Content Security Policy")).count()
    };
    eventually(violations, 2);
    assert_eq!(window.evaluate("window.ran").unwrap(), json!(null));
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_double_click_on_a_slow_line_signs_in_and_so_does_going_back() {
    let link = SITE.user.ok(&["console"]);
    let window = Window::new();
    window.open(link.trim()).unwrap();
    window.set_latency(400).unwrap();
    let twice = "[0, 150].map(delay => setTimeout(() => document.querySelector('button').click(), delay))";
    window.leaving(|| window.evaluate(twice).map(drop)).unwrap();
    assert_says(&window.text("header.top"), &["Sign out"]);
    window.set_latency(0).unwrap();
    window.back().unwrap();
    assert_says(&window.text("header.top"), &["Sign out"]);
}

#[test]
fn two_consoles_on_one_host_leave_each_other_signed_in() {
    let users = [(); 2].map(|()| crate::common::Nodeherd::new());
    let servers = users.each_ref().map(|user| user.serve(&[]));
    let window = Window::new();
    for user in &users {
        window.open(user.ok(&["console"]).trim()).unwrap();
        window.click("button").unwrap();
    }
    for server in &servers {
        window.open(&format!("{}/console", server.url)).unwrap();
        assert_eq!(window.text("h1"), "Nothing needs you");
    }
}
