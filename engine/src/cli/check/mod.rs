//! `wasmill check`

mod acls;

use std::path::Path;

use super::trial::Trial;
use super::{Error, note, say};
use crate::config::{Config, Location};
use crate::node::{Checked, lone_loader};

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
    let checked = Checked::strictly(config).await?;
    for (subscription, hash) in checked.versions() {
        let (name, handler) = (&*subscription.name, &subscription.handler);
        let code = match handler.location {
            Location::Cluster(_) => "not checked, since it is in Kafka".into(),
            Location::Registry(_) => {
                Trial::load(&lone_loader(None)?, name, handler.clone(), (path, name))
                    .await?
                    .hash
            }
            _ => hash,
        };
        let topics = Vec::from_iter(subscription.topics.as_written()).join(", ");
        say(format!("{name}: {topics} -> {} ({code})", handler.location));
    }
    say(format!("{} is valid", path.display()));
    Ok(())
}
