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
    let build = || {
        let start = Instant::now();
        project::build(folder, language).map(|handler| {
            say(format!(
                "built {} in {:.1} s",
                handler.display(),
                start.elapsed().as_secs_f64()
            ))
        })
    };
    if !watch {
        return build().map_err(|error| Error::Failed(error.to_string()));
    }
    let mut watcher = Watcher::start().map_err(Error::failed("cannot watch files"))?;
    loop {
        // The sources are listed on every turn, to pick up new folders. The watcher reports
        // once at the start, which triggers the first build.
        watcher.watch([((), sources(folder, language))].into());
        watcher
            .changes()
            .await
            .ok_or_else(|| Error::Failed("the watching of files has ended".into()))?;
        if let Err(error) = build() {
            note(format!("error: {error}"));
        }
        note("waiting for a change; Ctrl-C ends it");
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
