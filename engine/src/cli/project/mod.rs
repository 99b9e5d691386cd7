//! A handler's project: its language, and the SDK that is copied into it.

mod toolchain;

use std::io;
use std::path::{Path, PathBuf};

pub use toolchain::build;

/// Every file under `sdk/`, by its path there.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    Go,
    C,
}

/// A language's folders under `sdk/templates` and `sdk`, the file that gives it away, and its sources' endings.
struct Facts(
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
);

impl Language {
    const ALL: [Self; 6] = [
        Self::Rust,
        Self::Python,
        Self::Ts,
        Self::Js,
        Self::Go,
        Self::C,
    ];

    fn facts(self) -> Facts {
        match self {
            Self::Rust => Facts("rust", "rust", "Cargo.toml", &["rs", "toml"]),
            Self::Python => Facts("python", "python", "handler.py", &["py"]),
            Self::Js => Facts("js", "js", "handler.js", &["js", "mjs", "ts", "json"]),
            Self::Ts => Facts("ts", "js", "handler.ts", &["js", "mjs", "ts", "json"]),
            Self::Go => Facts("go", "go", "go.mod", &["go", "mod"]),
            Self::C => Facts("c", "c", "handler.c", &["c", "h"]),
        }
    }

    pub fn of(project: &Path) -> Result<Self, String> {
        Self::ALL.into_iter().find(|language| project.join(language.facts().2).is_file()).ok_or_else(|| {
            let marks = Self::ALL.map(|language| language.facts().2).join(", ");
            format!(
                "{} holds none of {marks}\n  help: start a project with: wasmill new NAME --lang LANGUAGE",
                project.display()
            )
        })
    }

    pub fn source_endings(self) -> &'static [&'static str] {
        self.facts().3
    }

    /// The files of a new project.
    pub fn template(self, name: &str) -> impl Iterator<Item = (PathBuf, String)> {
        let files =
            under("templates/common".into()).chain(under(format!("templates/{}", self.facts().0)));
        // Under their real names, git and cargo would take these for the repository's own.
        let is_hidden = |path: &Path| path == "gitignore" || path.starts_with("cargo");
        let real_name = move |path: &Path| {
            if is_hidden(path) {
                format!(".{}", path.display()).into()
            } else {
                path.to_owned()
            }
        };
        files.map(move |(path, text)| (real_name(path), text.replace("__NAME__", name)))
    }

    /// Brings the project's copy of the SDK up to date. Files that are right keep their times, so
    /// that compilers need not redo their work.
    pub fn install_sdk(self, project: &Path) -> io::Result<()> {
        for part in ["wit", self.facts().1] {
            let folder = project.join(".wasmill/sdk").join(part);
            let is_current = |(path, text)| {
                std::fs::read(folder.join::<&Path>(path))
                    .is_ok_and(|found| found == str::as_bytes(text))
            };
            if !under(part.into()).all(is_current) {
                // From scratch, or a file that an older SDK had would be compiled too.
                if folder.exists() {
                    std::fs::remove_dir_all(&folder)?;
                }
                under(part.into()).try_for_each(|(path, text)| write(&folder.join(path), text))?;
            }
        }
        Ok(())
    }
}

fn under(folder: String) -> impl Iterator<Item = (&'static Path, &'static str)> {
    SDK.iter()
        .filter_map(move |(path, text)| Some((Path::new(path).strip_prefix(&folder).ok()?, *text)))
}

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path, text)
}
