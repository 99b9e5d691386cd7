//! Has librdkafka judge the user's properties, alone and together, without connecting.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::client::{Client, Role};
use super::{Traffic, settings};
use crate::config::{self, Control, Problem, Properties, Subscription, closest};

/// Properties that people set by hand, as candidates for a misspelt one.
const COMMON: &str = "security.protocol sasl.mechanism sasl.username sasl.password sasl.oauthbearer.method \
    sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.token.endpoint.url \
    sasl.oauthbearer.scope ssl.ca.location ssl.certificate.location ssl.key.location ssl.key.password \
    compression.type group.protocol group.instance.id session.timeout.ms heartbeat.interval.ms isolation.level \
    client.id client.rack linger.ms batch.size message.max.bytes fetch.max.bytes fetch.wait.max.ms \
    max.partition.fetch.bytes partition.assignment.strategy queued.max.messages.kbytes transaction.timeout.ms";

pub fn check_subscription(subscription: &Subscription) -> Result<(), Problem> {
    let traffic = match subscription.is_exactly_once {
        true => Traffic::Transactions("check"),
        false => Traffic::Data,
    };
    check(subscription.client(), traffic)?;
    if subscription.output_kafka.is_some() {
        check(subscription.output_client(), Traffic::Data)?;
    }
    Ok(())
}

pub fn check_control(control: &Control) -> Result<(), Problem> {
    check(control.client(), Traffic::Control { compressed: true })
}

fn check(client: config::Client<'_>, traffic: Traffic<'_>) -> Result<(), Problem> {
    let user = client.kafka;
    check_each_alone(user)?;
    user.check_login()?;
    user.check_token_file()?;
    for (role, config) in [
        (Role::Consumer, settings::consumer(client)),
        (Role::Producer, settings::producer(user, traffic)),
    ] {
        Client::try_out(role, config, user).map_err(|error| {
            let message = format!(
                "the Kafka properties of `{}` do not work: {error}",
                client.name
            );
            // Point at the property that librdkafka names, if it names one.
            let named = user
                .iter()
                .min_by_key(|(name, ..)| message.find(name).unwrap_or(usize::MAX));
            named.map_or_else(
                || Problem::new(&message),
                |(.., origin)| origin.problem(&message),
            )
        })?;
    }
    Ok(())
}

fn check_each_alone(user: &Properties) -> Result<(), Problem> {
    for (name, value, origin) in user.iter() {
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => {}
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                let help = match closest(name, COMMON.split_whitespace()) {
                    Some(known) => format!("did you mean `{known}`?"),
                    None => "properties go by librdkafka's names, some of which differ from the Java client's".into(),
                };
                return Err(origin
                    .problem(format!("unknown Kafka property `{}`", name.escape_debug()))
                    .help(help));
            }
            Err(error) => {
                let reason = if let KafkaError::ClientConfig(_, reason, ..) = error {
                    reason
                } else {
                    "it holds a NUL".into()
                };
                let reason = reason.replace(&format!(" \"{value}\""), "");
                return Err(origin.problem(format!(
                    "bad value for `{name}`: {}",
                    user.secrets.hide(reason.trim())
                )));
            }
        }
    }
    Ok(())
}
