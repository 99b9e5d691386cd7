//! `wasmill check`

mod acls;
mod connect;
mod findings;
mod needs;

use std::path::Path;

use super::trial::{Job, Trial};
use super::{Error, note, say};
use crate::admin;
use crate::config::{Config, Location, Problems};
use crate::node::{Checked, lone_loader};

#[derive(clap::Args)]
pub struct Options {
    /// Instead, print the ACLs that the config needs, as a script for `sh -s -- ARGUMENTS`
    #[arg(long)]
    acls: bool,
    /// Print the ACLs as JSON
    #[arg(long, requires = "acls")]
    json: bool,
    /// Also reach the brokers, and check the logins, topics and ACLs
    #[arg(long, conflicts_with = "acls")]
    connect: bool,
}

pub async fn run(path: &Path, options: &Options) -> Result<(), Error> {
    let config = Config::load(path)?;
    if options.acls {
        let control = config.control.current();
        let acls = acls::merged(&needs::of(&config, &control), &control.kafka.brokers);
        if options.json {
            say(format!("{:#}", serde_json::json!(acls)));
        } else {
            say("set -e");
            acls.iter().for_each(|acl| say(acl.script_line()));
        }
        return Ok(());
    }
    for warning in &config.warnings {
        note(format!("warning: {warning}\n"));
    }
    if let Some(files) = &config.admin.tls {
        admin::tls_acceptor(files).map_err(Problems::from)?;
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
    if options.connect {
        let config = checked.config().clone();
        let connect = move || connect::run(&needs::of(&config, &config.control.current()));
        let ended = tokio::task::spawn_blocking(connect).await;
        ended.map_err(|error| Error::Failed(error.to_string()))??;
    }
    say(format!("{} is valid", path.display()));
    Ok(())
}
