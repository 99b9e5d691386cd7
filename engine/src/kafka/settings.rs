//! The librdkafka properties of each client: the engine's defaults, the user's, then the fixed ones.

use std::time::Duration;

use rdkafka::ClientConfig;
use wasmill_core::config::SinkSettings;
use wasmill_core::policy::fetch_wait::LONGEST_WAIT;
use wasmill_core::topic_limits::MAX_BATCH_BYTES;

use crate::config::{self, Properties, Subscription};

const LINGER: Duration = Duration::from_millis(2);
const BULK_LINGER: Duration = Duration::from_millis(200);
/// librdkafka's own default for `batch.num.messages`.
const MAX_BATCH_RECORDS: usize = 10_000;
pub(super) const FETCH_WAIT: &str = "fetch.wait.max.ms";
/// A full queue is looked at again after this long. The stock second starves a fast lane.
pub(super) const QUEUE_BACKOFF: &str = "fetch.queue.backoff.ms";
pub(super) const LONGEST_QUEUE_BACKOFF: Duration = Duration::from_millis(5);
/// How soon new partitions, and new topics that match a pattern, are found.
const METADATA_REFRESH: &str = "topic.metadata.refresh.interval.ms";
const USUAL_METADATA_REFRESH_MS: usize = 10_000;
/// Brokers look for expired transactions every 10 s, so a dead node blocks readers for twice this.
const USUAL_TRANSACTION_TIMEOUT_MS: usize = 10_000;

/// What a producer sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic<'a> {
    /// Outputs and dead letters, in batches that the sink has made.
    Data,
    /// The same under exactly-once, with this `transactional.id`.
    Transactions(&'a str),
    /// Control records, which are of no use late: each goes at once, or is given up.
    Control { compressed: bool },
}

fn layered(user: &Properties, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    let shared = [
        ("client.id", "wasmill"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        ("reconnect.backoff.max.ms", "2000"),
        // The histograms for this take over half of an idle client's heap, whether or not a broker asks for them.
        ("enable.metrics.push", "false"),
    ];
    // OpenSSL is linked in, so its own idea of where the system keeps certificates is wrong.
    let has_ca = |prefix: &str| user.iter().any(|(name, ..)| name.starts_with(prefix));
    let probes = [
        ("ssl.ca.", "ssl.ca.location"),
        ("https.ca.", "https.ca.location"),
    ];
    let probes = probes
        .into_iter()
        .filter(|(prefix, _)| !has_ca(prefix))
        .map(|(_, name)| (name, "probe"));
    // The config is a map, so an alias would not reliably override the name that is set here.
    for (name, value) in shared
        .into_iter()
        .chain(probes)
        .chain(defaults.iter().copied())
        .chain(user.canonical())
    {
        config.set(name, value);
    }
    for (name, value) in fixed {
        config.set(*name, *value);
    }
    config.set("bootstrap.servers", &user.brokers);
    config
}

fn number(user: &Properties, name: &str) -> Option<usize> {
    user.get(name)?.parse().ok()
}

pub fn metadata_refresh_interval(user: &Properties) -> Duration {
    let millis = number(user, METADATA_REFRESH).filter(|&millis| millis > 0);
    Duration::from_millis(millis.unwrap_or(USUAL_METADATA_REFRESH_MS) as u64)
}

pub fn transaction_timeout(user: &Properties) -> Duration {
    let millis = number(user, "transaction.timeout.ms");
    Duration::from_millis(millis.unwrap_or(USUAL_TRANSACTION_TIMEOUT_MS) as u64)
}

/// Whether the client uses the group protocol from before Kafka 4.
pub fn is_classic(client: config::Client<'_>) -> bool {
    !client
        .kafka
        .get("group.protocol")
        .is_some_and(|protocol| protocol.eq_ignore_ascii_case("consumer"))
}

pub(super) fn consumer(client: config::Client<'_>) -> ClientConfig {
    let user = client.kafka;
    let poll_interval = client.max_poll_interval.as_millis() as usize;
    let session = number(user, "session.timeout.ms")
        .unwrap_or(poll_interval.min(client.session.as_millis() as usize));
    let heartbeat = (session / 10).clamp(1, 3000).to_string();
    let session = session.to_string();
    let fetch_max = number(user, "message.max.bytes")
        .unwrap_or(0)
        .max(client.fetch_bytes)
        .to_string();
    let refresh = USUAL_METADATA_REFRESH_MS.to_string();
    // A queued message takes 300 bytes besides its own, so it is their count that bounds tiny ones.
    let (queue_kib, queue_messages, wait) = if client.reads_state {
        ("3000", "30000", Duration::from_millis(20))
    } else {
        ("1024", "10000", LONGEST_WAIT)
    };
    let wait_ms = wait.as_millis().to_string();
    let backoff_ms = LONGEST_QUEUE_BACKOFF.as_millis().to_string();
    let mut defaults = vec![
        ("isolation.level", "read_committed"),
        ("check.crcs", "true"),
        // Once queues are split these bound each partition, not the whole consumer.
        ("queued.max.messages.kbytes", queue_kib),
        ("queued.min.messages", queue_messages),
        ("fetch.max.bytes", &fetch_max),
        (QUEUE_BACKOFF, &backoff_ms),
        // While a fetch waits on idle partitions, a busy one on the same broker gets nothing.
        (FETCH_WAIT, &wait_ms),
        (METADATA_REFRESH, &refresh),
    ];
    // Under Kafka 4's protocol the broker decides these, and librdkafka refuses them.
    if is_classic(client) {
        defaults.extend([
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &session),
            ("heartbeat.interval.ms", &heartbeat),
        ]);
    }
    let fixed = [
        ("group.id", client.group),
        ("max.poll.interval.ms", &poll_interval.to_string()),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "earliest"),
    ];
    layered(user, &defaults, &fixed)
}

pub(super) fn producer(user: &Properties, traffic: Traffic<'_>) -> ClientConfig {
    let defaults = [
        // Just under a broker's limit for a request. Each topic's own limit is the one that counts.
        ("message.max.bytes", "100000000"),
        // Lanes keep to their share of `node.buffer`, so these need not.
        ("queue.buffering.max.messages", "0"),
        ("queue.buffering.max.kbytes", "2147483647"),
    ];
    let fixed = [
        ("enable.idempotence", "true"),
        ("acks", "all"),
        ("message.timeout.ms", "0"),
        // It is the sink that lingers.
        ("linger.ms", "0"),
    ];
    let mut config = layered(user, &defaults, &fixed);
    if let Traffic::Transactions(id) = traffic {
        let timeout = transaction_timeout(user).as_millis();
        config
            .set("transactional.id", id)
            .set("transaction.timeout.ms", timeout.to_string())
            // A record that is given up costs an abort, and a transaction that expires a rebalance.
            .set("message.timeout.ms", (timeout / 2).to_string());
    }
    if let Traffic::Control { compressed } = traffic {
        config
            .set("message.timeout.ms", "10000")
            // Of the codecs, gzip is the one that most services take.
            .set("compression.type", if compressed { "gzip" } else { "none" })
            .set("compression.level", "1")
            .set("allow.auto.create.topics", "false");
    }
    config
}

fn linger(user: &Properties) -> Option<Duration> {
    let millis: f64 = user.get("linger.ms")?.parse().ok()?;
    Duration::try_from_secs_f64(millis / 1e3).ok()
}

pub fn max_record_bytes(user: &Properties) -> Option<usize> {
    number(user, "message.max.bytes")
}

/// The sink makes the batches, so it is the one that obeys the user's properties about them.
pub fn sink_settings(subscription: &Subscription) -> SinkSettings {
    let user = subscription.output_client().kafka;
    let linger = linger(user);
    let at_most = |name, most: usize| {
        let own = subscription
            .clusters()
            .filter_map(|each| number(each, name));
        own.fold(most, usize::min)
    };
    SinkSettings {
        linger: linger.unwrap_or(LINGER),
        bulk_linger: linger.unwrap_or(BULK_LINGER),
        batch_bytes: at_most("batch.size", MAX_BATCH_BYTES),
        batch_records: at_most("batch.num.messages", MAX_BATCH_RECORDS),
        transaction_timeout: subscription
            .is_exactly_once
            .then(|| transaction_timeout(user)),
    }
}

pub(super) fn millis(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests {
    #[test]
    fn librdkafka_is_built_with_every_codec_and_mechanism() {
        let features = rdkafka::ClientConfig::new()
            .create_native_config()
            .unwrap()
            .get("builtin.features")
            .unwrap();
        for feature in [
            "gzip",
            "snappy",
            "lz4",
            "zstd",
            "ssl",
            "sasl_plain",
            "sasl_scram",
            "sasl_oauthbearer",
            "oidc",
            "regex",
        ] {
            assert!(
                features.split(',').any(|built| built == feature),
                "{feature} is not in {features}"
            );
        }
    }
}
