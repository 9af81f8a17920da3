//! The rights that the chart grants, beside those that its pods have used.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::site::Site;

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// As `ACCOUNT VERB GROUP/RESOURCE`. Each role is named after its account.
pub fn granted(site: &Site) -> BTreeSet<String> {
    let roles =
        site.kubectl.json(&["get", "clusterroles,roles", "-A", "-l", "app.kubernetes.io/name=nodeherd"]);
    let mut rights = BTreeSet::new();
    for role in roles["items"].as_array().unwrap() {
        let account = role["metadata"]["name"].as_str().unwrap().trim_end_matches("-operations");
        let is_for_people = ["nodeherd-view", "nodeherd-edit"].contains(&account);
        for rule in role["rules"].as_array().unwrap().iter().filter(|_| !is_for_people) {
            for (group, resource) in texts(&rule["apiGroups"])
                .flat_map(|group| texts(&rule["resources"]).map(move |resource| (group, resource)))
            {
                rights
                    .extend(texts(&rule["verbs"]).map(|verb| format!("{account} {verb} {group}/{resource}")));
            }
        }
    }
    rights
}

/// The same for what they asked, whether or not they were allowed. What anyone may ask is left out.
pub fn used(site: &Site) -> BTreeSet<String> {
    let right = |event: &Value| {
        let account = event["user"]["username"].as_str()?.rsplit(':').next()?;
        let object = &event["objectRef"];
        let resource = object["resource"].as_str().filter(|resource| !resource.starts_with("selfsubject"))?;
        let subresource = object["subresource"].as_str().map(|name| format!("/{name}")).unwrap_or_default();
        let group = object["apiGroup"].as_str().unwrap_or_default();
        let refused = if event["responseStatus"]["code"] == 403 { ", refused" } else { "" };
        Some(format!("{account} {} {group}/{resource}{subresource}{refused}", event["verb"].as_str()?))
    };
    site.audit_log().iter().filter_map(right).collect()
}
