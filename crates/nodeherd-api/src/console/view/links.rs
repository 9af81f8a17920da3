//! The URLs of pages. A name can be nearly any text, so each is escaped.

use nodeherd_core::model::name::Owner;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::console::ROOT;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn escaped(segment: &str) -> String {
    utf8_percent_encode(segment, RESERVED).to_string()
}

/// A page of a cluster.
pub fn cluster(name: &str, segments: &[&str]) -> String {
    let all = std::iter::once(&name).chain(segments);
    all.fold(format!("{ROOT}/clusters"), |path, segment| format!("{path}/{}", escaped(segment)))
}

/// The page of a group, rule or operation.
pub fn source(name: &str, owner: &Owner) -> String {
    cluster(name, &[&format!("{}s", owner.kind()), owner.name().as_str()])
}

/// A URL with those of these parameters that are not empty.
pub fn with(url: &str, parameters: &[(&str, &str)]) -> String {
    parameters.iter().filter(|(_, value)| !value.is_empty()).fold(url.into(), |url, (name, value)| {
        format!("{url}{}{name}={}", if url.contains('?') { '&' } else { '?' }, escaped(value))
    })
}
