//! The one annotation of an object that nodeherd reads.

use nodeherd_core::input::Approvals;
use nodeherd_core::model::hold::APPROVE;
use nodeherd_core::model::keys::OUR_PREFIX;
use nodeherd_core::model::problem::{Kind, Problem};
use nodeherd_core::model::text::quoted;

use crate::tree::{Shape, Tree};

/// The codes that an object approves. A slip here holds a change and no more, so it is only a warning.
pub(crate) fn read(object: &Tree, problems: &mut Vec<Problem>) -> Approvals {
    let annotations = object.get("metadata").and_then(|metadata| metadata.get("annotations"));
    let Some(Tree { shape: Shape::Map(entries), .. }) = annotations else { return Approvals::new() };
    let mut approvals = Approvals::new();
    for (key, value) in entries.iter().filter(|(key, _)| key.starts_with(OUR_PREFIX)) {
        let fault = match &value.shape {
            _ if key != APPROVE => format!("annotation {} is unknown; did you mean {APPROVE}?", quoted(key)),
            Shape::Scalar(text, _) => {
                let codes = text.split(|c: char| c == ',' || c.is_whitespace());
                approvals.extend(codes.filter(|code| !code.is_empty()).map(String::from));
                continue;
            }
            Shape::Null => continue,
            _ => format!("{APPROVE} takes text; join several codes with commas"),
        };
        problems.push(Problem::new(Kind::Warning, fault).at(&["..", "metadata", "annotations", key]));
    }
    approvals
}
