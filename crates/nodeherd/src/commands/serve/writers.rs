//! Which files someone has begun to write and has yet to close. Half of a file can be valid.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// Follows the writes in the directories of some files.
pub struct OpenFiles {
    inotify: OwnedFd,
    /// By their watch descriptors.
    directories: BTreeMap<i32, PathBuf>,
    unclosed: BTreeSet<PathBuf>,
}

impl OpenFiles {
    pub fn new() -> std::io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, directories: BTreeMap::new(), unclosed: BTreeSet::new() })
    }

    /// The first of `files` that is being written. From now on their directories are watched.
    pub fn first_unclosed<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) -> Option<&'a PathBuf> {
        self.take_events();
        let mut first = None;
        for file in files {
            let Ok(real) = file.canonicalize() else { continue };
            self.watch(real.parent().unwrap_or(&real));
            first = first.or(self.unclosed.contains(&real).then_some(file));
        }
        first
    }

    fn watch(&mut self, directory: &Path) {
        let flags = WatchFlags::MODIFY
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::EXCL_UNLINK;
        if let Ok(descriptor) = inotify::add_watch(&self.inotify, directory, flags) {
            self.directories.insert(descriptor, directory.into());
        }
    }

    fn take_events(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                // A close may be among what was lost.
                self.unclosed.clear();
            } else if event.events().contains(ReadFlags::IGNORED) {
                self.directories.remove(&event.wd());
            } else if let Some((directory, name)) = self.directories.get(&event.wd()).zip(event.file_name()) {
                let file = directory.join(OsStr::from_bytes(name.to_bytes()));
                if event.events().contains(ReadFlags::MODIFY) {
                    self.unclosed.insert(file);
                } else {
                    self.unclosed.remove(&file);
                }
            }
        }
    }
}
