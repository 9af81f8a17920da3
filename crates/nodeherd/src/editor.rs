//! `edit`: changing a record in the user's editor, or from standard input.

use std::io::{IsTerminal, Read, Write};
use std::process::Command;

use anyhow::{Context, Result, bail};
use http::Method;
use nodeherd_core::model::text::closest;
use nodeherd_wire::file;
use serde_json::Value;

use crate::consent::{DryRunEnded, Writer};

/// Replaces the record at `path`, unless it has changed in the meantime. Only `fields` are shown.
pub async fn edit(writer: Writer<'_>, path: &str, fields: &[&str]) -> Result<()> {
    let (mut record, etag) = writer.client.lxd_get::<serde_json::Map<String, Value>>(path).await?;
    let shown: Vec<_> = record.keys().cloned().collect();
    let put = async |bytes: &[u8]| {
        writer
            .lxd::<Value>(Method::PUT, path, &record_in(bytes, fields, &shown)?, etag.as_deref())
            .await
            .map(drop)
    };
    if !std::io::stdin().is_terminal() {
        let mut bytes = Vec::new();
        std::io::stdin().take(file::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        return put(&bytes).await;
    }
    record.retain(|field, _| fields.contains(&field.as_str()));
    let mut draft = tempfile::Builder::new().prefix("nodeherd-").suffix(".yaml").tempfile()?;
    draft.write_all(nodeherd_wire::to_yaml(&record)?.as_bytes())?;
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()))
        .unwrap_or_else(|| "vi".into());
    // By custom the variable is a shell command, which may have arguments.
    let status =
        Command::new("sh").arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(draft.path()).status()?;
    if !status.success() {
        bail!("{editor} failed ({status}); nothing was changed");
    }
    match put(&std::fs::read(draft.path())?).await {
        Ok(()) => Ok(()),
        Err(error) if error.is::<DryRunEnded>() => Err(error),
        Err(error) => Err(error)
            .context(format!("nothing was changed, and your text is in {}", draft.keep()?.1.display())),
    }
}

/// The API ignores unknown fields and clears missing ones, so a mistyped name is caught here.
fn record_in(bytes: &[u8], fields: &[&str], shown: &[String]) -> Result<Value> {
    let (documents, faults) = file::parse(bytes);
    if let Some(fault) = faults.first() {
        bail!("line {}: {}", fault.line, fault.message);
    }
    let record = match &documents[..] {
        [only] => only.to_json(),
        _ => Value::Null,
    };
    let given = record
        .as_object()
        .with_context(|| format!("expected one YAML mapping, with {}", fields.join(", ")))?;
    if let Some(name) = given.keys().find(|name| !shown.contains(name)) {
        let remedy = closest(name, fields.iter().copied())
            .map_or(format!("use {}", fields.join(", ")), |field| format!("did you mean {field}?"));
        bail!("unknown field {name:?}; {remedy}");
    }
    Ok(record)
}
