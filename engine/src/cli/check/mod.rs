//! `wasmill check`

mod acls;

use std::path::Path;

use super::{Error, note, say};
use crate::config::Config;
use crate::node::Checked;

#[derive(clap::Args)]
pub struct Options {
    /// Instead, print the Kafka rights that the config needs, as a script for `sh -s -- ARGUMENTS`
    #[arg(long)]
    acls: bool,
    /// Print the rights as JSON
    #[arg(long, requires = "acls")]
    json: bool,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let config = Config::load(path)?;
    if options.acls {
        let acls = acls::needed(&config);
        if options.json {
            say(format!("{:#}", serde_json::json!(acls)));
        } else {
            say("set -e");
            acls.iter().for_each(|acl| say(acl.command()));
        }
        return Ok(());
    }
    for warning in &config.warnings {
        note(format!("warning: {warning}\n"));
    }
    for (subscription, hash) in Checked::strictly(config).await?.versions() {
        let topics = Vec::from_iter(subscription.topics.as_written()).join(", ");
        say(format!(
            "{}: {topics} -> {} ({hash})",
            subscription.name,
            subscription.handler.path.display()
        ));
    }
    say(format!("{} is valid", path.display()));
    Ok(())
}
