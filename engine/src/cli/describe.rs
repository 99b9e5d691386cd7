//! `wasmill schema`, `openapi`, `completions` and `man`: what other programs need to know about this one.

use clap::CommandFactory;

use super::{Cli, Error, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the config's JSON Schema, for an editor
    Schema,
    /// Print the OpenAPI description of a node's API
    Openapi,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    Man {
        /// The folder for them
        #[arg(value_name = "DIR")]
        folder: std::path::PathBuf,
    },
}

pub fn run(command: &Command) -> Result<(), Error> {
    match command {
        Command::Schema => say(format!("{:#}", crate::config::json_schema())),
        Command::Openapi => say(format!("{:#}", crate::admin::description())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "wasmill", &mut script);
            say(String::from_utf8_lossy(&script));
        }
        Command::Man { folder } => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
            .map_err(Error::failed("cannot write the man pages"))?,
    }
    Ok(())
}
