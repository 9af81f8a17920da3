//! A sheet with a row for each Node and a column for each key, as CSV.

use std::collections::{BTreeMap, BTreeSet};

use nodeherd_core::capi::names::is_subdomain;
use nodeherd_core::encoding;
use nodeherd_core::model::keys::{Key, Policy};
use nodeherd_core::model::label::LabelKey;

use nodeherd_core::model::spec::NodeKeys;
use nodeherd_core::model::text::quoted;

use crate::v1::RuleBody;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The headings that name the column of the Nodes, the surest first.
const NODE_HEADINGS: [&str; 5] = ["node", "node name", "hostname", "name", "host"];
/// Starts the heading of a column of annotations.
const ANNOTATION: &str = "annotation:";
/// A spreadsheet runs a cell that starts with one of these. An apostrophe before it makes it text.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A last row that is added to every sheet. The reader takes a quote that is never closed to run to the end, over it.
const END: &str = "\0";

/// How to read a sheet. Each column is given by its heading, in any case.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The column of the Nodes' names.
    pub node_column: Option<String>,
    /// What comes before each key that has no prefix of its own.
    pub prefix: String,
    /// The columns that are annotations.
    pub annotate: Vec<String>,
    /// The columns to leave out.
    pub skip: Vec<String>,
    /// The key of each column whose heading is none.
    pub rename: Vec<(String, String)>,
}

/// A row that is not empty, with its number in the sheet.
struct Row {
    number: usize,
    cells: Vec<String>,
}

/// Whether a value needs an apostrophe before it. The empty one does, since an empty cell sets nothing.
fn is_guarded(value: &str) -> bool {
    value.trim_start_matches('\'').chars().next().is_none_or(|first| FORMULA_STARTS.contains(&first))
}

/// The reader takes a quote for text unless it is the very start of its cell.
fn without_spaces_before_quotes(text: &str, separator: char) -> String {
    let mut tidy = String::with_capacity(text.len());
    let (mut is_quoted, mut was_closed) = (false, false);
    for c in text.chars() {
        let has_closed = is_quoted && c == '"';
        if c == '"' && !is_quoted {
            let before = tidy.trim_end_matches(' ');
            let starts_cell = before.is_empty() || before.ends_with([separator, '\n']);
            is_quoted = starts_cell || was_closed;
            tidy.truncate(if starts_cell { before.len() } else { tidy.len() });
        }
        is_quoted &= !has_closed;
        was_closed = has_closed;
        tidy.push(c);
    }
    tidy
}

fn rows(text: &str, separator: u8) -> Vec<Row> {
    let text = without_spaces_before_quotes(text, separator.into());
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut number = 0;
    let numbered = reader.records().flatten().map(|record| {
        // The reader skips blank lines, and a spreadsheet counts them.
        let rest = record
            .position()
            .and_then(|start| text.get(usize::try_from(start.byte()).ok()?..))
            .unwrap_or_default();
        number += 1 + rest.len() - rest.trim_start_matches('\n').len();
        Row { number, cells: record.iter().map(Into::into).collect() }
    });
    numbered.filter(|row| row.cells.iter().any(|cell| !cell.is_empty())).collect()
}

fn is_same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.trim().to_lowercase()
}

/// The header, the place of the Nodes' column in it, and the rows below. A title has only one cell.
fn table(text: &str, options: &Options) -> Result<(Row, usize, Vec<Row>), String> {
    let wanted = options.node_column.as_deref().map_or(NODE_HEADINGS.to_vec(), |heading| vec![heading]);
    let node_column = |row: &Row| {
        let place =
            wanted.iter().find_map(|heading| row.cells.iter().position(|cell| is_same(cell, heading)));
        place.filter(|_| row.cells.iter().filter(|cell| !cell.is_empty()).count() > 1)
    };
    let readings = SEPARATORS.into_iter().filter_map(|separator| {
        let mut rows = rows(text, separator).into_iter();
        let (column, header) = rows.find_map(|row| Some((node_column(&row)?, row)))?;
        Some((header, column, rows.collect()))
    });
    readings.min_by_key(|(header, ..)| header.number).ok_or_else(|| {
        let headings: Vec<_> = wanted.into_iter().map(quoted).collect();
        format!(
            "no row has the heading {} beside others; name the column of the Nodes with --node-column",
            headings.join(" or ")
        )
    })
}

/// A cell as a spreadsheet names it.
fn place(row: &Row, column: usize) -> String {
    let mut letters = String::new();
    let mut rest = column + 1;
    while rest > 0 {
        letters.extend(('A'..='Z').nth((rest - 1) % 26));
        rest = (rest - 1) / 26;
    }
    format!("row {}, column {}", row.number, letters.chars().rev().collect::<String>())
}

/// The key of a column. None if it is left out.
fn key_of(heading: &str, options: &Options) -> Result<Option<Key>, String> {
    let is_among = |headings: &[String]| headings.iter().any(|other| is_same(heading, other));
    if heading.is_empty() || is_among(&options.skip) {
        return Ok(None);
    }
    let renamed =
        options.rename.iter().find(|(other, _)| is_same(heading, other)).map(|(_, key)| key.as_str());
    let name = renamed.unwrap_or(heading.strip_prefix(ANNOTATION).unwrap_or(heading));
    let prefix = options.prefix.trim_end_matches('/');
    let name = if name.contains('/') || prefix.is_empty() { name.into() } else { format!("{prefix}/{name}") };
    let remedy =
        format!("pass --rename {}, or --skip {}", quoted(&format!("{heading}=KEY")), quoted(heading));
    let name: LabelKey = name.parse().map_err(|fault| format!("{fault}; {remedy}"))?;
    let key = if heading.starts_with(ANNOTATION) || is_among(&options.annotate) {
        Key::Annotation(name)
    } else {
        Key::Label(name)
    };
    match key.policy() {
        Policy::Refused(why) => Err(format!("{} {key} is reserved: {why}; {remedy}", key.kind())),
        _ => Ok(Some(key)),
    }
}

fn columns(
    header: &Row,
    node_column: usize,
    options: &Options,
    faults: &mut Vec<String>,
) -> Vec<Option<Key>> {
    let named =
        options.annotate.iter().chain(&options.skip).chain(options.rename.iter().map(|(heading, _)| heading));
    let missing = named.filter(|heading| !header.cells.iter().any(|cell| is_same(cell, heading)));
    faults.extend(
        missing
            .map(|heading| format!("row {}: no column has the heading {}", header.number, quoted(heading))),
    );
    let mut keys = Vec::new();
    for (column, heading) in header.cells.iter().enumerate() {
        let key = match if column == node_column { Ok(None) } else { key_of(heading, options) } {
            Ok(Some(key)) if keys.contains(&Some(key.clone())) => {
                Err(format!("an earlier column is {key} too; keep one"))
            }
            key => key,
        };
        keys.push(
            key.map_err(|fault| faults.push(format!("{}: {fault}", place(header, column)))).ok().flatten(),
        );
    }
    keys
}

/// Node names are in lower case, whatever their hosts' are.
fn node_name(cell: &str) -> Result<String, String> {
    if cell.is_empty() {
        return Err("the row has values and no Node; name one, or delete the row".into());
    }
    let name = Some(cell.to_lowercase()).filter(|name| is_subdomain(name));
    name.ok_or_else(|| {
        format!("{} is no Node's name; use letters and digits, with '-' or '.' between them", quoted(cell))
    })
}

/// The keys of each Node in a sheet, or all that is wrong with it.
pub fn read(bytes: &[u8], options: &Options) -> Result<BTreeMap<String, NodeKeys>, Vec<String>> {
    let text = encoding::text_of(bytes).replace("\r\n", "\n").replace('\r', "\n") + "\n" + END;
    let (header, node_column, mut rows) = table(&text, options).map_err(|fault| vec![fault])?;
    let last = rows.pop();
    let last = last.as_ref().unwrap_or(&header);
    if last.cells != [END] {
        return Err(vec![format!(
            "{}: its quote is never closed; close it, or write it twice",
            place(last, last.cells.len().saturating_sub(1))
        )]);
    }
    let mut faults = Vec::new();
    let keys = columns(&header, node_column, options, &mut faults);
    let mut first_rows = BTreeMap::new();
    let mut per_node = BTreeMap::new();
    for row in &rows {
        let mut refuse = |column, fault: String| faults.push(format!("{}: {fault}", place(row, column)));
        let mut entry = NodeKeys::default();
        for (column, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let heading = header.cells.get(column).map_or("", String::as_str);
            let cell = cell.strip_prefix('\'').filter(|value| is_guarded(value)).unwrap_or(cell);
            match (keys.get(column).and_then(Option::as_ref), cell.parse()) {
                (None, _) if heading.is_empty() => refuse(
                    column,
                    format!(
                        "{} is under no heading; add one, or put a value that holds the separator in quotes",
                        quoted(cell)
                    ),
                ),
                (None, _) => {}
                _ if cell.contains(char::REPLACEMENT_CHARACTER) => {
                    refuse(column, format!("{} is not UTF-8; save the sheet as CSV UTF-8", quoted(cell)));
                }
                (Some(Key::Annotation(key)), _) => {
                    drop(entry.node_annotations.insert(key.clone(), cell.into()));
                }
                (Some(key), Ok(value)) => drop(entry.node_labels.insert(key.name().clone(), value)),
                (Some(_), Err(fault)) => {
                    refuse(column, format!("{fault}, or pass --annotate {}", quoted(heading)));
                }
            }
        }
        match node_name(row.cells.get(node_column).map_or("", String::as_str)) {
            Err(fault) => refuse(node_column, fault),
            Ok(name) if first_rows.contains_key(&name) => refuse(
                node_column,
                format!("{name} is in row {} too; keep one row for each Node", first_rows[&name]),
            ),
            Ok(name) => {
                first_rows.insert(name.clone(), row.number);
                per_node.extend((entry != NodeKeys::default()).then_some((name, entry)));
            }
        }
    }
    if faults.is_empty() && per_node.is_empty() {
        faults.push(format!("no row below the header, which is row {}, has a value", header.number));
    }
    if faults.is_empty() { Ok(per_node) } else { Err(faults) }
}

/// The sheet of what these rules have under `perNode`, with a row for each of `nodes` too. [`read`] takes it back.
pub fn write<'a>(
    nodes: impl IntoIterator<Item = &'a str>,
    rules: &'a [RuleBody],
) -> Result<Vec<u8>, csv::Error> {
    let mut sheet: BTreeMap<&str, BTreeMap<(&str, &str), &str>> =
        nodes.into_iter().map(|node| (node, BTreeMap::new())).collect();
    for (node, entry) in rules.iter().flat_map(|rule| &rule.per_node) {
        for (kind, values) in [("", &entry.node_labels), (ANNOTATION, &entry.node_annotations)] {
            sheet
                .entry(node)
                .or_default()
                .extend(values.iter().map(|(key, value)| ((kind, key.as_str()), value.as_str())));
        }
    }
    let columns: BTreeSet<_> = sheet.values().flat_map(BTreeMap::keys).collect();
    let as_text = |cell: &str| if is_guarded(cell) { format!("'{cell}") } else { cell.into() };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(
        ["node".into()].into_iter().chain(columns.iter().map(|(kind, key)| format!("{kind}{key}"))),
    )?;
    for (node, values) in &sheet {
        let cells =
            columns.iter().map(|column| values.get(*column).copied().map(as_text).unwrap_or_default());
        writer.write_record([as_text(node)].into_iter().chain(cells))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}
