//! Values of one line: what users type in flags, fields and headers.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use nodeherd_core::capi::names;
use nodeherd_core::hosts::{self, Fleet};
use nodeherd_core::machine::metadata;
use nodeherd_core::model::keys::Key;
use nodeherd_core::model::label::{LabelKey, LabelValue, kubelet_may_set};
use nodeherd_core::model::machine_name::Namer;
use nodeherd_core::model::machine_spec::Amount;
use nodeherd_core::model::name::{Name, NodePattern, Owner};
use nodeherd_core::model::quantity;
use nodeherd_core::model::selector::Selector;
use nodeherd_core::model::spread::Spread;
use nodeherd_core::model::taint::{Effect, Taint};
use nodeherd_core::model::text::{Invalid, closest};
use nodeherd_core::model::timeout::Timeout;
use nodeherd_core::model::window::{Day, TimeOfDay, Zone};
use nodeherd_wire::v1::Microversion;
use nodeherd_wire::{decode, flags, literal};

pub fn run(bytes: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(bytes);
    derived(text);
    [
        read::<LabelKey>(text).map(|key| kubelet_may_set(key.as_str())).is_some(),
        read::<LabelValue>(text).is_some(),
        read::<Name>(text).map(|name| of_name(&name)).is_some(),
        read::<NodePattern>(text).map(|pattern| pattern.matches("web-1.example.com")).is_some(),
        read::<Owner>(text).is_some(),
        read::<Key>(text).is_some(),
        read::<Effect>(text).is_some(),
        read::<Taint>(text).is_some(),
        read::<Selector>(text).is_some(),
        read::<Timeout>(text).is_some(),
        read::<Amount>(text).is_some(),
        read::<Spread>(text).is_some(),
        read::<Day>(text).is_some(),
        read::<TimeOfDay>(text).is_some(),
        read::<Zone>(text).is_some(),
        quantity::thousandths(text).is_some(),
        microversion(text),
        python(text),
        plainly(flags::pairs(flags::entries(&[text.into()]))).is_some(),
        names::is_subdomain(text) | names::is_template_kind(text) | names::is_version(text),
    ]
    .contains(&true)
}

/// A refusal never hands the user's control characters to a terminal.
#[track_caller]
fn plainly<T>(outcome: Result<T, Invalid>) -> Option<T> {
    outcome.inspect_err(|Invalid(why)| assert!(!why.contains(char::is_control), "{why:?}")).ok()
}

/// What is read is printed in a form that reads back the same.
#[track_caller]
fn read<T: FromStr<Err = Invalid> + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = plainly(text.parse())?;
    assert_eq!(value.to_string().parse().as_ref(), Ok(&value));
    Some(value)
}

fn of_name(name: &Name) {
    assert!(name.label_value().as_str().parse::<LabelValue>().is_ok());
    let namer = Namer::new("uid", name);
    let machine = namer.name("seed");
    assert!(names::is_dns_label(machine.as_str()) && namer.made(machine.as_str()), "{machine}");
}

fn microversion(text: &str) -> bool {
    let Some(version) = plainly(Microversion::from_header(text)) else { return false };
    assert_eq!(Microversion::from_header(&format!("container-infra {version}")), Ok(version));
    true
}

fn python(text: &str) -> bool {
    let Some(value) = plainly(literal::parse(text)) else { return false };
    assert!(nodeherd_wire::tree::is_shallow(&value));
    // The tuple is no JSON, so the second reading is always our own. Only in JSON is `-0` not 0.
    if let Ok(again) = literal::parse(&format!("({text},)"))
        && !text.contains("-0")
    {
        assert_eq!(again[0], value);
    }
    true
}

/// Functions that take any text.
fn derived(text: &str) {
    let value = LabelValue::sanitised(text);
    assert_eq!(value.as_str().parse().as_ref(), Ok(&value));
    assert_eq!(LabelValue::sanitised(value.as_str()), value);
    let key = metadata::sanitised(text);
    assert_eq!(metadata::sanitised(&key), key);
    Namer::new("uid", &Name::default_project()).made(text);
    closest(text, ["nodeLabels", "selector"]);
    decode::camel_case_fields(text);
    hosts::instance::check_name(text).ok();
    let mut fleet = Fleet::default();
    for key in ["limits.memory", "limits.cpu", "restricted.cluster.groups"] {
        let config = [("restricted".into(), "true".into()), (key.into(), text.into())];
        fleet.put_project("p", String::new(), config.into()).ok();
    }
    hosts::placement::Placement::new(&fleet, &hosts::Project::default(), text, true).ok();
}
