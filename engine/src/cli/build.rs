//! `wasmill build`

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::project::{self, Language};
use super::{Error, note, say};
use crate::config::Source;
use crate::handler::Watcher;

/// Folders that builds write to, besides those whose names start with a dot.
const GENERATED: [&str; 4] = ["target", "node_modules", "__pycache__", "venv"];

#[derive(clap::Args)]
pub struct Options {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Build again whenever a source is saved
    #[arg(long)]
    watch: bool,
}

pub async fn run(Options { folder, watch }: &Options) -> Result<(), Error> {
    let language = Language::of(folder).map_err(|error| Error::Usage(error.to_string()))?;
    if !watch {
        return build(folder, language);
    }
    let mut builder = Builder::start(folder, language)?;
    loop {
        builder.build_after_change().await?;
        note("waiting for a change; Ctrl-C ends it");
    }
}

fn build(folder: &Path, language: Language) -> Result<(), Error> {
    let start = Instant::now();
    let handler =
        project::build(folder, language).map_err(|error| Error::Failed(error.to_string()))?;
    let seconds = start.elapsed().as_secs_f64();
    say(format!("built {} in {seconds:.1} s", handler.display()));
    Ok(())
}

/// Builds a project whenever one of its sources is saved.
pub struct Builder {
    folder: PathBuf,
    language: Language,
    watcher: Watcher<()>,
}

impl Builder {
    pub fn start(folder: &Path, language: Language) -> Result<Self, Error> {
        Ok(Self {
            folder: folder.into(),
            language,
            watcher: Watcher::start().map_err(Error::failed("cannot watch files"))?,
        })
    }

    /// The first time it builds at once. Returns whether the build has succeeded.
    pub async fn build_after_change(&mut self) -> Result<bool, Error> {
        let (folder, language) = (self.folder.clone(), self.language);
        // The sources are listed each time, to pick up new folders.
        self.watcher
            .watch([((), sources(&folder, language))].into());
        let changes = self.watcher.changes().await;
        changes.ok_or_else(|| Error::Failed("the watching of files has ended".into()))?;
        let ended = tokio::task::spawn_blocking(move || build(&folder, language)).await;
        let built = ended.map_err(|error| Error::Failed(error.to_string()))?;
        Ok(built
            .inspect_err(|error| note(format!("error: {error}")))
            .is_ok())
    }
}

fn sources(folder: &Path, language: Language) -> Vec<Source> {
    let own = language
        .source_endings()
        .iter()
        .map(|ending| Source::Pattern(folder.into(), format!("*.{ending}")));
    let is_source = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !name.starts_with('.')
            && !GENERATED.contains(&name.as_str())
    };
    let below = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_source);
    own.chain(below.flat_map(|entry| sources(&entry.path(), language)))
        .collect()
}
