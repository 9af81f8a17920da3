//! Which instance a move ends with, and what a drain has to ask.

use nodeherd_core::evacuation::{Relocation, add_to_preview, consent_for_machines};
use nodeherd_core::hosts::moves::{COPY_MARK, Move, Survivor, contents, why_left_by_drain, why_tied_to_host};
use nodeherd_core::model::access::Consent;
use nodeherd_core::preview::Preview;
use serde_json::json;

#[test]
fn the_source_is_given_up_only_for_a_whole_copy_of_what_it_still_is() {
    let source = json!({"status": "Stopped", "last_used_at": "1", "config": {"volatile.a": "1"}});
    let copy = json!({"config": {COPY_MARK: "m1"}});
    let copying = Move { id: "m1".into(), ..Move::default() };
    let copied = Move { copied: Some(contents(&source)), ..copying.clone() };
    let with = |field: &str, value| {
        let mut changed = source.clone();
        changed[field] = value;
        changed
    };

    assert_eq!(copying.survivor(Some(&source), Some(&copy)), Survivor::Source);
    assert_eq!(copied.survivor(Some(&source), Some(&copy)), Survivor::Copy);
    assert_eq!(
        copied.survivor(Some(&with("config", json!({"volatile.a": "2"}))), Some(&copy)),
        Survivor::Copy
    );
    for changed in [
        with("last_used_at", json!("2")),
        with("status", json!("Running")),
        with("config", json!({"user.a": "b"})),
        with("snapshots", json!([{"name": "new"}])),
    ] {
        assert_eq!(copied.survivor(Some(&changed), Some(&copy)), Survivor::Source, "{changed}");
    }
    assert_eq!(copied.survivor(Some(&source), Some(&json!({"config": {COPY_MARK: "m0"}}))), Survivor::Source);
    assert_eq!(copied.survivor(Some(&source), None), Survivor::Source);
    let half_deleted = with("snapshots", json!([{"name": "only some"}]));
    assert_eq!(
        Move { is_decided: true, ..copied.clone() }.survivor(Some(&half_deleted), Some(&copy)),
        Survivor::Copy
    );
    assert_eq!(copying.survivor(None, Some(&copy)), Survivor::Copy);
}

#[test]
fn an_instance_stays_if_moving_it_would_lose_something() {
    let disk = |source| json!({"expanded_devices": {"data": {"type": "disk", "source": source}}});
    assert!(why_tied_to_host(&disk("/srv")).unwrap().contains("\"data\" would stay behind"));
    assert_eq!(why_tied_to_host(&disk("cloud-init:config")), None);
    assert!(why_tied_to_host(&json!({"backups": [{}]})).unwrap().contains("backups"));
    assert!(
        why_left_by_drain(&json!({"status": "Running", "ephemeral": true})).unwrap().contains("ephemeral")
    );
    assert_eq!(why_left_by_drain(&json!({"status": "Running"})), None);
}

#[test]
fn a_yes_covers_stopping_only_the_instances_that_were_named() {
    let running =
        |name: &str| Relocation { address: ("p".into(), name.into()), is_running: true, to: Ok("h2".into()) };
    let mut preview = Preview { agreement: Some("machines".into()), ..Preview::default() };
    add_to_preview(&mut preview, &[running("a")]);
    let agreed = Consent::Ask(preview.agreement);

    assert_eq!(consent_for_machines(&Consent::Ask(None), &[running("a")]), Consent::DryRun);
    assert_eq!(consent_for_machines(&agreed, &[running("a")]), Consent::Ask(Some("machines".into())));
    assert_eq!(consent_for_machines(&agreed, &[running("a"), running("b")]), Consent::DryRun);
    let stopped = Relocation { is_running: false, ..running("a") };
    assert_eq!(consent_for_machines(&Consent::Ask(None), &[stopped]), Consent::Ask(None));
}

#[test]
fn a_full_host_takes_a_move_only_from_its_own_cluster() {
    use nodeherd_core::hosts::fit::Fit;
    use nodeherd_core::hosts::moves::fit_for_move;

    let fit = |answer, shares_cluster| fit_for_move(&json!({}), answer, shares_cluster);
    let full = || Some(Fit::Full("at its limit".into()));
    assert_eq!([fit(full(), true), fit(full(), false)], [Fit::Fits, Fit::Unfit("at its limit".into())]);
    assert_eq!(fit(None, true), Fit::Unfit("it does not answer".into()));
}
