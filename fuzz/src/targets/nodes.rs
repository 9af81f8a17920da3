//! What machines and clusters say: release files, kernel command lines, EFI variables, the owned
//! annotation, admission reviews, pods with their workloads and budgets, and the tags of Nova's servers.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::adopt::{NodeSnapshot, Options};
use nodeherd_core::encoding;
use nodeherd_core::facts::{Efi, Facts, Release, boot_state};
use nodeherd_core::impact::{NodeDiffs, PodIndex, ProjectedState, Resource};
use nodeherd_core::machine::metadata::key_mark;
use nodeherd_core::model::cluster::ClusterState;
use nodeherd_core::model::label::parse_label;
use nodeherd_core::model::node::{Node, Readiness};
use nodeherd_core::model::owned;
use nodeherd_core::plan::Desired;
use nodeherd_drivers::openstack::tags;
use nodeherd_wire::admission::Review;

use super::NOW;

thread_local! {
    static STATE: ClusterState = super::cluster();
    static DESIRED: Desired = STATE.with(Desired::new);
}

pub fn run(bytes: &[u8]) -> bool {
    let text = encoding::text_of(bytes);
    [facts(bytes, &text), annotation(&text), review(bytes, &text), pods(bytes), marks(&text)].contains(&true)
}

/// Whatever a node booted, Kubernetes takes its labels.
fn facts(bytes: &[u8], text: &str) -> bool {
    let efi = Efi { entry_selected: Some(bytes.into()), has_partition: bytes.len().is_multiple_of(4) };
    let state = boot_state(text, Some(&efi));
    Facts::new(Release::Os(bytes), None);
    let facts = Facts::new(Release::Kairos(bytes), Some(state)).unwrap();
    for (key, value) in &facts.labels {
        parse_label(key, value).unwrap();
    }
    state != "unknown" || !facts.annotations.is_empty()
}

fn annotation(text: &str) -> bool {
    let Ok(record) = owned::read(text) else { return false };
    assert_eq!(owned::write(&record).map_or(Ok(owned::Record::new()), |text| owned::read(&text)), Ok(record));
    let mut node = Node { name: "n".into(), owned: Some(text.into()), ..Node::default() };
    node.labels.set("workload", Some("gpu"));
    DESIRED.with(|desired| desired.plan(&node, &[], NOW));
    true
}

fn review(bytes: &[u8], text: &str) -> bool {
    let Ok(review) = serde_json::from_slice::<Review>(bytes) else { return false };
    let node = review.node().unwrap_or_default();
    let patch = DESIRED.with(|desired| desired.admit(&node, NOW));
    assert_eq!(review.allow(&patch)["response"]["allowed"], true);
    let survey =
        NodeSnapshot { nodes: vec![node], discovered: [text.into()].into(), ..NodeSnapshot::default() };
    survey.adopt(&Options { by: "pool".parse().unwrap(), include: vec![], exclude: vec![] }).ok();
    true
}

/// The input is a pod, a workload and a budget at once, on a Node that is about to be tainted.
fn pods(bytes: &[u8]) -> bool {
    thread_local! {
        static SCENE: NodeDiffs = STATE.with(|state| {
            let labels = BTreeMap::from([("pool".into(), "gpu".into()), ("cores".into(), "8".into())]).into();
            let node = Node { name: "n".into(), labels, readiness: Readiness::Ready, ..Node::default() };
            NodeDiffs::from_now(&[node], (None, &ProjectedState::new(state, &Desired::new(state), NOW)), (&[], &[]))
        });
    }
    let Ok(pod) = serde_json::from_slice(bytes) else { return false };
    SCENE.with(|scene| {
        assert!(scene.matters());
        let mut pod_index = PodIndex::default();
        pod_index.add_pod(pod);
        for resource in Resource::WORKLOADS {
            serde_json::from_slice(bytes).map(|workload| pod_index.add_workload(resource, workload)).ok();
        }
        serde_json::from_slice(bytes).map(|budget| pod_index.add_budget(budget)).ok();
        scene.judge(&pod_index);
    });
    true
}

/// Each line is a tag. After a rewrite, exactly the wanted keys are marked.
fn marks(text: &str) -> bool {
    // Nova keeps a tag once, however often it is set.
    let mut tags = Vec::from_iter(text.lines().map(String::from).collect::<BTreeSet<_>>());
    let Some(marks) = tags::marks(&tags) else { return false };
    assert_eq!(tags::marks(&tags::of(&marks)).as_ref(), Some(&marks));
    let keys: BTreeSet<_> = marks.keys.into_iter().skip(1).chain([key_mark("new")]).collect();
    let (new, old) = tags::rewrite(&tags, &keys);
    tags.retain(|tag| !old.contains(tag));
    tags.extend(new);
    assert_eq!(tags::marks(&tags).unwrap().keys, keys);
    true
}
