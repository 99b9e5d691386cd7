use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Exit, variable};

/// A handler's project in a temporary folder, outside the checkout.
pub struct Project {
    _root: TempDir,
    pub folder: PathBuf,
    binary: PathBuf,
}

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

impl Project {
    pub fn empty() -> Self {
        let root = tempfile::Builder::new()
            .prefix("a folder é")
            .tempdir()
            .unwrap();
        let folder = root.path().join("project");
        std::fs::create_dir(&folder).unwrap();
        Self {
            _root: root,
            folder,
            binary: variable("WASMILL_BIN").into(),
        }
    }

    /// Its commands run another `wasmill` than the one under test.
    pub fn with_binary(self, binary: PathBuf) -> Self {
        Self { binary, ..self }
    }

    pub fn new(language: &str) -> Self {
        Self::new_with(language, &[])
    }

    pub fn new_with(language: &str, flags: &[&str]) -> Self {
        let project = Self::empty();
        let new = ["new", project.folder.to_str().unwrap(), "--lang", language];
        project.run(&[&new, flags].concat()).expect_code(0);
        project
    }

    /// A copy of a project in the checkout, built.
    pub fn built_from(path: &str) -> Self {
        let project = Self::copy_of(path);
        project.run(&["build"]).expect_code(0);
        project
    }

    pub fn copy_of(path: &str) -> Self {
        let project = Self::empty();
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(checkout(path).join("."))
                .arg(&project.folder)
                .status()
                .unwrap()
                .success()
        );
        project
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.join(name), content).unwrap();
    }

    /// Where its commands keep compiled code.
    pub fn state_dir(&self) -> PathBuf {
        self.folder.join("../cache/wasmill")
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        let target = Path::new(&variable("CARGO_TARGET_DIR")).join("projects");
        command.env("CARGO_TARGET_DIR", target).env(
            "GOCACHE",
            Path::new(&variable("WASMILL_CACHE")).join("go-build"),
        );
        command
            .env("XDG_CACHE_HOME", self.folder.join("../cache"))
            .current_dir(&self.folder)
            .args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Exit {
        Exit::of(&mut self.command(arguments))
    }
}
