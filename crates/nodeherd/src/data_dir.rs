//! The data directory and the files in it.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nodeherd_store::{KEY_FILE, KeyFile, Location, Store};

use crate::options::Options;

/// The longest path of a unix socket, on Linux.
const LONGEST_SOCKET_PATH: usize = 107;

pub struct DataDir {
    path: PathBuf,
}

/// Whether a command may leave a data directory behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl DataDir {
    pub fn new(options: &Options) -> Result<Self> {
        let base = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let default =
            || Some(base.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("nodeherd"));
        let path = options
            .data_dir
            .clone()
            .or_else(default)
            .context("there is no home directory; pass --data-dir")?;
        Ok(Self { path })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.file("unix.socket")
    }

    /// A path by which a socket in this directory can be bound or reached, however long the
    /// directory's own path is. It holds while the returned file stays open.
    pub fn short_path(&self, name: &str) -> Result<(PathBuf, Option<File>)> {
        use std::os::fd::AsRawFd;
        let path = self.file(name);
        if path.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return Ok((path, None));
        }
        let directory =
            File::open(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?;
        Ok((Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name), Some(directory)))
    }

    pub fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.path);
        made.with_context(|| format!("cannot make the data directory {}", self.path.display()))
    }

    /// The directory, for a command that works on the database itself and so never through a server.
    pub fn of_database(options: &Options, command: &str) -> Result<Self> {
        if options.server.is_some() {
            bail!(
                "`nodeherd {command}` works on the database itself, and not through --server; \
                 run it with the server's --data-dir or --database-url"
            );
        }
        Self::new(options)
    }

    /// Where the database is, or would be.
    pub fn database(&self, options: &Options) -> Result<Location> {
        let own = || Ok(Location::File(self.file("nodeherd.db")));
        Ok(options.database_url.as_deref().map_or_else(own, Location::from_url)?)
    }

    /// Where to open the store. A reader who finds none gets an empty one in memory.
    pub fn location(&self, options: &Options, access: Access) -> Result<Location> {
        let location = self.database(options)?;
        if let (Location::File(file), None) = (&location, &options.database_url) {
            if access == Access::Read && matches!(file.try_exists(), Ok(false)) {
                return Ok(Location::Memory);
            }
            self.create()?;
        }
        Ok(location)
    }

    /// Where the key is. A database elsewhere can outlive this directory, and be used from other
    /// machines, so it is never tied to a key that nobody chose.
    pub fn key_file(&self, options: &Options) -> KeyFile {
        match (&options.key_file, &options.database_url) {
            (Some(path), _) => KeyFile::Named(path.clone()),
            (None, None) => KeyFile::Beside(self.file(KEY_FILE)),
            (None, Some(_)) => KeyFile::IfEncrypted(self.file(KEY_FILE)),
        }
    }

    /// Opens the store at [`Self::location`].
    pub async fn store(&self, options: &Options, access: Access) -> Result<Store> {
        let location = self.location(options, access)?;
        let keys = if matches!(location, Location::Memory) { KeyFile::None } else { self.key_file(options) };
        Store::open_with(&location, keys).await.with_context(|| cannot_open(&location))
    }

    /// Makes this process the directory's only server, for as long as the file stays open.
    pub fn lock(&self) -> Result<File> {
        self.create()?;
        let path = self.file("serve.lock");
        let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!("another server is using {}", self.path.display()),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Writes a file that only its owner can read, whole or not at all.
    pub fn write_private(&self, name: &str, text: &str) -> Result<()> {
        let path = self.file(name);
        let draft = self.file(&format!("{name}.new"));
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            std::fs::rename(&draft, &path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A URL is left out, since it can hold a password.
fn cannot_open(location: &Location) -> String {
    match location {
        Location::File(path) => format!("cannot open the store {}", path.display()),
        Location::Memory | Location::Postgres(_) => "cannot open the store".into(),
    }
}

/// Reads a small text file such as a token or a certificate, however it was saved.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = nodeherd_drivers::read_at_most(path, 1 << 20)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let text = nodeherd_core::encoding::text_of(&bytes).trim().to_owned();
    if text.is_empty() {
        bail!("{} is empty", path.display());
    }
    Ok(text)
}
