//! When a server's files must not yet change host groups.

use nodeherd_core::change::{Harm, can_move_machines};
use nodeherd_core::gitops::managed;
use nodeherd_core::hosts::{Fleet, HostEdit};
use nodeherd_core::model::hold::HazardKind;

use crate::fixture::fleet;

fn with_h2_in(groups: &str) -> Fleet {
    let (mut fleet, groups) = (fleet(), Some(groups.split(' ').map(Into::into).collect()));
    fleet.edit_host("h2", HostEdit { groups, ..HostEdit::default() }).unwrap();
    fleet
}

#[test]
fn a_host_does_not_leave_a_group_while_a_cluster_with_machines_cannot_be_planned() {
    let waits = |groups, makes_machines| {
        can_move_machines(&fleet(), &with_h2_in(groups)) && managed::host_changes_wait(None, makes_machines)
    };
    assert_eq!(
        [waits("default", true), waits("default", false), waits("default g1 g2", true)],
        [true, false, false]
    );
}

#[test]
fn host_groups_wait_while_anything_holds_a_change_that_rolls_machines() {
    let waits = |harms: &[(HazardKind, bool)]| {
        let harm = |&(kind, is_approved): &_| Harm {
            owner: "group/g".parse().unwrap(),
            kind,
            message: String::new(),
            nodes: Vec::new(),
            approval: String::new(),
            is_declared: true,
            is_approved,
        };
        managed::host_changes_wait(Some(&harms.iter().map(harm).collect::<Vec<_>>()), true)
    };
    let strands = (HazardKind::Strand, false);
    assert!(waits(&[(HazardKind::Replace, false)]) && waits(&[(HazardKind::Replace, true), strands]));
    assert!(!waits(&[(HazardKind::Replace, true)]) && !waits(&[strands]));
}
