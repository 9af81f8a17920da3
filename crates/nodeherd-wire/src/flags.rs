//! `--node-labels` and `--node-taints`: repeatable, packed with `,` or `;`, or both at once.

use std::collections::BTreeMap;

use nodeherd_core::model::text::{Invalid, quoted};

/// The entries of all occurrences of a flag. An empty value has none, which is how a field is cleared.
pub fn entries(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split([',', ';'])).map(str::trim).filter(|entry| !entry.is_empty())
}

/// Entries of the form `KEY=VALUE`. Giving one key two values is an error.
pub fn pairs<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<BTreeMap<String, String>, Invalid> {
    let mut pairs = BTreeMap::new();
    for entry in entries {
        if entry.ends_with('-') && !entry.contains('=') {
            return Err(Invalid(format!(
                "{} is how kubectl removes a label; here, leave it out",
                quoted(entry)
            )));
        }
        let (key, value) = entry.split_once('=').ok_or_else(|| {
            Invalid(format!("{} is not KEY=VALUE; for an empty value, write KEY=", quoted(entry)))
        })?;
        if pairs.insert(key.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            return Err(Invalid(format!("{} is given two values; keep one", quoted(key))));
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[&str]) -> Result<String, Invalid> {
        let values: Vec<_> = values.iter().map(ToString::to_string).collect();
        pairs(entries(&values)).map(|pairs| format!("{pairs:?}"))
    }

    #[test]
    fn packed_and_repeated_flags_mix() {
        assert_eq!(labels(&["a=1, b=2;c=", "d=4"]).unwrap(), r#"{"a": "1", "b": "2", "c": "", "d": "4"}"#);
        assert_eq!(labels(&[""]).unwrap(), "{}");
    }

    #[test]
    fn a_key_without_a_value_or_with_two_is_refused() {
        assert!(labels(&["a=1,b"]).unwrap_err().0.contains("\"b\" is not KEY=VALUE"));
        assert!(labels(&["a=1", "a=2"]).unwrap_err().0.contains("two values"));
    }
}
