//! A command whose standard input is a terminal.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Child;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use super::handle::Nodeherd;

/// The command is killed on drop.
pub struct Terminal {
    keyboard: File,
    screen: PathBuf,
    command: Child,
}

impl Terminal {
    pub fn start(user: &Nodeherd, args: &[&str]) -> Self {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&keyboard).unwrap();
        let input = File::open(ptsname(&keyboard, Vec::new()).unwrap().to_str().unwrap()).unwrap();
        let screen = user.write("screen", "");
        let output = File::options().append(true).open(&screen).unwrap();
        let mut command = user.command(args);
        let command =
            command.stdin(input).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        Self { keyboard: keyboard.into(), screen, command }
    }

    /// All that it has printed.
    pub fn shown(&self) -> String {
        fs::read_to_string(&self.screen).unwrap()
    }

    pub fn types(&mut self, text: &str) {
        self.keyboard.write_all(text.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.command.kill().and_then(|()| self.command.wait()).ok();
    }
}
