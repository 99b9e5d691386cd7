//! A metric's samples, and the text that Prometheus reads.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::node::{Histogram, Snapshot, SubscriptionSnapshot};

pub type Labels = Vec<(&'static str, String)>;

pub enum Sample {
    Count(u64),
    Seconds(f64),
    Gauge(u64),
    Level(f64),
    Histogram(f64, Vec<(f64, u64)>),
}

pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<(Labels, Sample)>,
}

impl Family {
    /// Gives each sample its subscription's name as its first label.
    pub fn by_subscription(
        name: &'static str,
        help: &'static str,
        snapshot: &Snapshot,
        read: &dyn Fn(&SubscriptionSnapshot) -> Vec<(Labels, Sample)>,
    ) -> Self {
        let samples = snapshot.subscriptions.iter().flat_map(|each| {
            read(each).into_iter().map(|(labels, sample)| {
                ([label("subscription", &each.name), labels].concat(), sample)
            })
        });
        Self {
            name,
            help,
            samples: samples.collect(),
        }
    }
}

pub fn histogram<const OF_SECONDS: bool>(histogram: &Histogram<OF_SECONDS>) -> Sample {
    Sample::Histogram(histogram.sum, histogram.buckets())
}

pub fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.into())]
}

/// The start of a reason, on one line. The log has all of it.
pub fn reason_label(reason: &str) -> Labels {
    label("reason", &plain_label(reason))
}

pub fn plain_label(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.250}", words.join(" "))
}

pub fn by_outcome(names: &[&str], counts: &[u64]) -> Vec<(Labels, Sample)> {
    names
        .iter()
        .zip(counts)
        .map(|(name, &count)| (label("outcome", name), Sample::Count(count)))
        .collect()
}

struct Families(Vec<Family>);

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|family| family.name))
            .finish()
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family {
            name,
            help,
            samples,
        } in &self.0
        {
            let kind = match samples.first() {
                None => continue,
                Some((_, Sample::Count(_) | Sample::Seconds(_))) => MetricType::Counter,
                Some((_, Sample::Gauge(_) | Sample::Level(_))) => MetricType::Gauge,
                Some((_, Sample::Histogram(..))) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, sample) in samples {
                // The encoder writes label values as they are.
                let escape = |value: &str| {
                    value
                        .replace('\\', r"\\")
                        .replace('"', "\\\"")
                        .replace('\n', r"\n")
                };
                let labels: Labels = labels
                    .iter()
                    .map(|(name, value)| (*name, escape(value)))
                    .collect();
                let mut metric = family.encode_family(&labels)?;
                match sample {
                    Sample::Count(count) => {
                        metric.encode_counter::<NoLabelSet, _, u64>(count, None)
                    }
                    Sample::Seconds(seconds) => {
                        metric.encode_counter::<NoLabelSet, _, u64>(seconds, None)
                    }
                    Sample::Level(value) => metric.encode_gauge(value),
                    Sample::Gauge(value) => metric.encode_gauge(value),
                    Sample::Histogram(sum, buckets) => metric.encode_histogram::<NoLabelSet>(
                        *sum,
                        buckets.iter().map(|bucket| bucket.1).sum(),
                        buckets,
                        None,
                    ),
                }?;
            }
        }
        Ok(())
    }
}

pub fn render(families: Vec<Family>) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("wasmill");
    let mut page = String::new();
    registry.register_collector(Box::new(Families(families)));
    text::encode(&mut page, &registry).map(|()| page)
}
