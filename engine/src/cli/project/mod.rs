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

/// Where a language's files are, in the SDK and in a project.
struct Layout {
    /// Under `sdk/templates`.
    template_folder: &'static str,
    /// Under `sdk`.
    sdk_folder: &'static str,
    /// A project that has this file is in this language.
    marker_file: &'static str,
    source_endings: &'static [&'static str],
}

/// A folder that has no language's marker file.
#[derive(Debug, thiserror::Error)]
#[error(
    "{} holds none of {markers}\n  help: start a project with: wasmill new NAME --lang LANGUAGE",
    .folder.display()
)]
pub struct NotAProject {
    folder: PathBuf,
    markers: String,
}

impl Language {
    const ALL: [Self; 6] = [
        Self::Rust,
        Self::Python,
        Self::Ts,
        Self::Js,
        Self::Go,
        Self::C,
    ];

    fn layout(self) -> Layout {
        match self {
            Self::Rust => Layout {
                template_folder: "rust",
                sdk_folder: "rust",
                marker_file: "Cargo.toml",
                source_endings: &["rs", "toml"],
            },
            Self::Python => Layout {
                template_folder: "python",
                sdk_folder: "python",
                marker_file: "handler.py",
                source_endings: &["py"],
            },
            Self::Js => Layout {
                template_folder: "js",
                sdk_folder: "js",
                marker_file: "handler.js",
                source_endings: &["js", "mjs", "ts", "json"],
            },
            Self::Ts => Layout {
                template_folder: "ts",
                sdk_folder: "js",
                marker_file: "handler.ts",
                source_endings: &["js", "mjs", "ts", "json"],
            },
            Self::Go => Layout {
                template_folder: "go",
                sdk_folder: "go",
                marker_file: "go.mod",
                source_endings: &["go", "mod"],
            },
            Self::C => Layout {
                template_folder: "c",
                sdk_folder: "c",
                marker_file: "handler.c",
                source_endings: &["c", "h"],
            },
        }
    }

    pub fn of(project: &Path) -> Result<Self, NotAProject> {
        let found = Self::ALL
            .into_iter()
            .find(|language| project.join(language.layout().marker_file).is_file());
        found.ok_or_else(|| NotAProject {
            folder: project.to_owned(),
            markers: Self::ALL
                .map(|language| language.layout().marker_file)
                .join(", "),
        })
    }

    pub fn source_endings(self) -> &'static [&'static str] {
        self.layout().source_endings
    }

    /// The files of a new project. Those for a batch handler come last, and replace the others.
    pub fn template(self, name: &str, batch: bool) -> impl Iterator<Item = (PathBuf, String)> {
        let roots = ["templates"]
            .into_iter()
            .chain(batch.then_some("templates/batch"));
        let folders = ["common", self.layout().template_folder];
        let files = roots
            .flat_map(move |root| folders.map(|folder| format!("{root}/{folder}")))
            .flat_map(under);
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
        for part in ["wit", self.layout().sdk_folder] {
            let folder = project.join(".wasmill/sdk").join(part);
            let is_current = |(path, text)| {
                std::fs::read(folder.join::<&Path>(path))
                    .is_ok_and(|found| found == str::as_bytes(text))
            };
            if !under(part.into()).all(is_current) {
                // Emptied first, or files left over from an older SDK would be compiled too.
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
