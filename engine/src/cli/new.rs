//! `wasmill new`

use std::path::PathBuf;

use super::project::{self, Language};
use super::{Error, say};

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make. Its last part names the package and the subscription
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The handler's language
    #[arg(long, value_name = "L")]
    lang: Language,
    /// Start with a handler that takes batches
    #[arg(long)]
    batch: bool,
}

pub fn run(
    Options {
        folder,
        lang,
        batch,
    }: &Options,
) -> Result<(), Error> {
    // What all the languages' package managers agree on.
    let is_name = |name: &&str| {
        let plain = name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
        plain
            && name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && !["wasmill", "wasmill-sdk"].contains(name)
    };
    let name = folder
        .file_name()
        .and_then(|name| name.to_str())
        .filter(is_name)
        .ok_or_else(|| {
            let help =
                "start with a letter, use only a-z, 0-9, - and _, and do not call it wasmill";
            Error::Usage(format!(
                "{} cannot be a project's name\n  help: {help}",
                folder.display()
            ))
        })?;
    if folder.exists()
        && !folder
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Error::Usage(format!(
            "{} exists already, and was left as it is",
            folder.display()
        )));
    }
    let written = lang
        .template(name, *batch)
        .try_for_each(|(path, text)| project::write(&folder.join(path), &text));
    written
        .and_then(|()| lang.install_sdk(folder))
        .map_err(Error::failed("cannot write the project"))?;
    say(format!(
        "Made {}. In that folder:\n\n  \
         wasmill dev    # builds it, shows its outputs, and follows each save\n  \
         wasmill test handler.wasm --input input.jsonl --expect expected.jsonl",
        folder.display()
    ));
    Ok(())
}
