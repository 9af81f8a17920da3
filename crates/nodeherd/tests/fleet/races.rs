//! Requests that are each sound, and together would not be.

use std::sync::Barrier;
use std::thread;

use serde_json::{Value, json};

use crate::site::{GROUPS, Site, group, host};

on_both_databases!(
    of_concurrent_requests_that_together_would_leave_a_host_in_no_group_one_is_refused,
    of_concurrent_writes_with_one_etag_one_wins,
    concurrent_additions_to_one_host_are_all_kept,
);

pub const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Does `work` for each of [`NAMES`] at the same moment.
pub fn at_once<T: Send>(work: impl Fn(&str) -> T + Sync) -> [T; NAMES.len()] {
    let start = Barrier::new(NAMES.len());
    let run = |name| {
        start.wait();
        work(name)
    };
    thread::scope(|scope| {
        NAMES.map(|name| scope.spawn(move || run(name))).map(|thread| thread.join().unwrap())
    })
}

/// The one of [`NAMES`] whose status is picked out.
#[track_caller]
pub fn only(statuses: [u16; NAMES.len()], is_it: impl Fn(u16) -> bool) -> &'static str {
    let picked: Vec<_> = NAMES.into_iter().zip(statuses).filter(|(_, status)| is_it(*status)).collect();
    assert!(picked.len() == 1 && statuses.iter().all(|status| *status < 500), "{statuses:?}");
    picked[0].0
}

fn of_concurrent_requests_that_together_would_leave_a_host_in_no_group_one_is_refused(site: &Site) {
    for _ in 0..5 {
        at_once(|name| site.send("POST", GROUPS, &json!({"name": name})));
        site.assign("h1", &NAMES);
        let statuses = at_once(|name| match name {
            "a" | "b" => site.delete(&group(name)).status,
            "c" | "d" => site.send("PUT", &group(name), &json!({})).status,
            _ => site.send("PATCH", &group(name), &json!({"members": ["h2"]})).status,
        });
        assert_eq!(site.memberships()[0], only(statuses, |status| status != 200));
    }
}

fn of_concurrent_writes_with_one_etag_one_wins(site: &Site) {
    for path in [group("default"), host("h1")] {
        let etag = site.etag(&path);
        let statuses =
            at_once(|name| site.send_if_match(&etag, "PATCH", &path, &json!({"description": name})).status);
        assert_eq!(site.get(&path)["description"], only(statuses, |status| status != 412));
    }
}

fn concurrent_additions_to_one_host_are_all_kept(site: &Site) {
    for name in NAMES {
        site.add_group(name, &[]);
    }
    at_once(|name| site.user.ok(&["group", "add", "h1", name]));
    assert_eq!(site.get(&host("h1"))["groups"], Value::from([&["default"], &NAMES[..]].concat()));
}
