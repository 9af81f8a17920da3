//! Printing. Results go to standard output, all else to standard error, and text stays text in both.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::ValueEnum;
use comfy_table::{Table, presets};
use nodeherd_core::model::text::spelt_out;
use nodeherd_wire::file::encode::documents;
use serde::Serialize;
use serde_json::Value;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::markdown;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Markdown,
    Csv,
}

impl Format {
    /// Prints a result. For people, it is what `text` gives.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Table | Self::Csv => print(&printable(&text())),
            Self::Json => print(&quotable(&serde_json::to_string_pretty(value)?)),
            Self::Yaml => print(&yaml(value)?),
            Self::Markdown => print(&markdown::block("text", &printable(&text()))),
        }
    }

    /// Prints objects as a file that `-f` takes. In JSON that is `list`, which holds them.
    pub fn print_file(self, list: &impl Serialize, objects: &[Value]) -> Result<()> {
        match self {
            Self::Json => self.print(list, String::new),
            _ if objects.is_empty() => Ok(()),
            Self::Markdown => print(&markdown::block("yaml", &documents(objects)?)),
            Self::Table | Self::Yaml | Self::Csv => print(&documents(objects)?),
        }
    }

    /// Prints a record of LXD's dialect. For people it is YAML, which `edit` takes back, as `lxc` has it.
    pub fn print_record(self, value: &impl Serialize) -> Result<()> {
        if self == Self::Json { self } else { Self::Yaml }.print(value, String::new)
    }

    /// Prints one object. For people, it is a line for each field that is set.
    pub fn print_object(self, value: &impl Serialize) -> Result<()> {
        self.print(value, || fields(&serde_json::json!(value)))
    }
}

/// Prints text as it is, and ends its last line.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{}", text.trim_end_matches('\n')) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Tells the user something that is not the result.
pub fn note(message: impl Display) {
    writeln!(std::io::stderr().lock(), "{}", printable(&message.to_string())).ok();
}

/// Logs to standard error. Only our own events are kept, since libraries may log what they send.
pub fn start_logging(level: Level) {
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("nodeherd", level)).init();
}

/// For a command: passes on what a kubeconfig's exec plugin prints as it fails, which no error carries.
pub fn start_plugin_logging() {
    let format =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).without_time();
    let targets = Targets::new().with_target(nodeherd_drivers::PLUGIN_LOG, Level::WARN);
    tracing_subscriber::registry().with(format.with_level(false)).with(targets).init();
}

/// Logs as [`start_logging`] does, with one JSON object to a line.
pub fn start_json_logging(level: Level) {
    let format = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    let format = format.with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(format).with(Targets::new().with_target("nodeherd", level)).init();
}

/// Escapes the characters with which text from a file or a cluster could drive the terminal.
fn printable(text: &str) -> String {
    spelt_out(text, |c| c.escape_default().to_string())
}

/// The same for JSON and YAML, in which such a character can stand only between double quotes.
fn quotable(text: &str) -> String {
    spelt_out(text, |c| format!("\\u{:04x}", u32::from(c)))
}

/// YAML that is safe to print. An escape means nothing outside double quotes, so if one is needed,
/// this is JSON, which is YAML too.
fn yaml(value: &impl Serialize) -> Result<String> {
    let text = nodeherd_wire::to_yaml(value)?;
    Ok(if quotable(&text) == text { text } else { quotable(&serde_json::to_string_pretty(value)?) })
}

/// Columns under headings.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(std::iter::once(headings.map(String::from)).chain(rows))
}

fn columns<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

fn fields(object: &Value) -> String {
    fn text(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join("\n"),
            Value::Object(map) => {
                map.iter().map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join("\n")
            }
            other => other.to_string(),
        }
    }
    let shown = |(field, value): (&String, &Value)| match serde_json::from_value::<
        Vec<nodeherd_wire::v1::TaintBody>,
    >(value.clone())
    {
        Ok(taints) => [field.clone(), taints.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")],
        Err(_) => [field.clone(), text(value)],
    };
    let mut rows: Vec<_> = object.as_object().into_iter().flatten().map(shown).collect();
    rows.retain(|[field, text]| field != "links" && !text.is_empty());
    rows.sort_by_key(|[field, _]| {
        (field != "name", !field.starts_with("status"), !field.starts_with("node"))
    });
    columns(rows.into_iter())
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_reach_the_terminal_as_text() {
        assert_eq!(super::printable("é\u{1b}[2J\r\u{202e}\n"), "é\\u{1b}[2J\\r\\u{202e}\n");
    }

    #[test]
    fn json_and_yaml_escape_them_too_and_read_back_the_same() {
        let value = serde_json::json!({"note": "a\u{202e}b\u{9b}c"});
        for text in [super::quotable(&value.to_string()), super::yaml(&value).unwrap()] {
            assert!(text.is_ascii(), "{text}");
            assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), value);
        }
    }
}
