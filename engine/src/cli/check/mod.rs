//! `wasmill check`

mod acls;

use std::path::Path;

use super::trial::{Job, Trial};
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
    for wanted in checked.subscriptions() {
        let subscription = &wanted.config;
        let (name, formats) = (&subscription.name, &subscription.formats);
        let mut stages = vec![Vec::from_iter(subscription.topics.as_written()).join(", ")];
        stages.extend(
            formats
                .decodes()
                .then(|| format!("decode ({})", formats.describe())),
        );
        for (config, handler) in wanted.steps() {
            let code = match config.location {
                Location::Cluster(_) => "not checked, since it is in Kafka".into(),
                Location::Registry(_) => {
                    let job = Job::of_handler(config.clone());
                    Trial::load(&lone_loader(None)?, name, job, path)
                        .await?
                        .hash()
                }
                _ => handler.report().hash,
            };
            stages.push(format!("{} ({code})", config.location));
        }
        let written = formats.of_outputs();
        stages.extend(
            written
                .decodes()
                .then(|| format!("encode ({})", written.describe())),
        );
        say(format!("{name}: {}", stages.join(" -> ")));
    }
    say(format!("{} is valid", path.display()));
    Ok(())
}
