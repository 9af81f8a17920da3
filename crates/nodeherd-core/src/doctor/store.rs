//! The database and its key.

use super::{CheckResult, Finding};
use crate::model::text::count;

/// Whether a database's credentials are encrypted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Encryption {
    /// With the key that has this id.
    On(String),
    /// Not yet: it gets a key once it is opened with a credential in it.
    Due,
    /// No: it is outside the data directory, and no key file is named.
    Off,
}

/// How the stored credentials and the key file stand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyFacts {
    /// Whether they are encrypted.
    pub encryption: Encryption,
    /// The path of the key file.
    pub file: Option<String>,
    /// Whether every user of the machine may read that file.
    pub is_file_public: bool,
    /// The ids of the keys in it, oldest first.
    pub keys: Vec<String>,
    /// How many credentials are stored.
    pub credentials: usize,
    /// How many of them are in the clear.
    pub in_the_clear: usize,
    /// Whether the database's free space may still hold them in an earlier form.
    pub is_scrub_owed: bool,
    /// Why they cannot be read with the file as it is now.
    pub fault: Option<String>,
}

/// Judges a database by its name and its schema version beside ours, or by why it does not answer.
pub fn database(seen: Result<(&str, usize, usize), String>) -> Finding {
    const CHECK: &str = "database";
    match seen {
        Ok((name, 0, _)) => {
            Finding::ok(CHECK, format!("there is none yet in {name}; the first write makes it"))
        }
        Ok((name, found, known)) if found < known => Finding::new(
            CheckResult::Warning,
            CHECK,
            format!("{name} has schema version {found}; the next command migrates it to {known}"),
            "stop every older nodeherd that uses it first, since none can open it afterwards",
        ),
        Ok((name, found, _)) => Finding::ok(CHECK, format!("{name} answers, with schema version {found}")),
        Err(why) => Finding::new(
            CheckResult::Failed,
            CHECK,
            why,
            "check --database-url or --data-dir, and that the database runs; `nodeherd restore` fills a new one",
        ),
    }
}

/// Judges the key.
pub fn key(facts: &KeyFacts) -> Finding {
    const CHECK: &str = "key";
    let warning = |message: String, remedy: &str| Finding::new(CheckResult::Warning, CHECK, message, remedy);
    let file = facts.file.as_deref().unwrap_or_default();
    let clear = count(facts.in_the_clear, "credential");
    if let Some(fault) = &facts.fault {
        let remedy = "put the key file back, as no nodeherd can start on this database without it";
        return Finding::new(CheckResult::Failed, CHECK, fault, remedy);
    }
    match &facts.encryption {
        Encryption::Off => warning(
            format!(
                "no key file is named for --database-url, so no credential can be stored; it holds {clear} from before in the clear"
            ),
            "pass --key-file with a file that lasts as long as the database, the same wherever nodeherd uses it",
        ),
        _ if facts.in_the_clear > 0 => warning(
            format!("a process without the key file left {clear} in the clear"),
            "start `nodeherd serve`, or run `nodeherd key rotate`",
        ),
        Encryption::Due => {
            Finding::ok(CHECK, format!("no credential is stored yet; {file} will hold the key"))
        }
        Encryption::On(_) if facts.is_file_public => {
            warning(format!("every user may read {file}"), "chmod 600 it, and run `nodeherd key rotate`")
        }
        Encryption::On(_) if facts.is_scrub_owed => warning(
            "the database's free space may still hold credentials from before the last change of key".into(),
            "run `nodeherd key rotate` while nothing else holds a transaction open",
        ),
        Encryption::On(id) => Finding::ok(
            CHECK,
            format!("{} under the key {id} in {file}", count(facts.credentials, "credential")),
        ),
    }
}
