//! The parsers of config values, as fuzz targets.

use serde::de::DeserializeOwned;

use super::values::{Attempts, Brokers, Listen, Name, Rate, Size};
use super::{
    AllowedOrigin, Network, Origin, Proxy, Push, Span, StartFrom, TopicScope, TopicTemplate,
    Topics, expand, reach,
};

fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.into()).ok()
}

pub fn config_value(text: &str) {
    read::<Span>(text);
    read::<Size>(text);
    read::<Attempts>(text);
    read::<Rate>(text);
    read::<StartFrom>(text);
    read::<Name>(text);
    read::<Listen>(text);
    read::<Brokers>(text);
    read::<Network>(text);
    read::<Proxy>(text);
    if let Some(push) = Push::of(&serde_json::json!({ "url": text }).to_string()) {
        push.fixed_origin();
        let filled = push.url.fill(Some(text.as_bytes()), |_| Some(b"a"));
        let _ = filled.map(|filled| (filled.url(), filled.shown(|_, _| None)));
    }
    if let Some(origin) = read::<AllowedOrigin>(text) {
        assert_eq!(read(&origin.to_string()), Some(origin));
    }
}

pub fn expansion(text: &str) {
    let origin = Origin::file("wasmill.toml".as_ref());
    let expanded =
        |text: &str| expand::expand(text, &origin, &mut Vec::new(), &mut Vec::new()).ok();
    assert_eq!(expanded(&text.replace("${", "$${")).as_deref(), Some(text));
    // That would read whichever file the fuzzer has named.
    if !text.contains("file:") {
        expanded(text);
    }
}

/// Takes a pattern, a topic and a template for outputs, with spaces between them.
pub fn topic_pattern(text: &str) {
    let [pattern, topic, output] = Vec::from_iter(text.split_whitespace())[..] else {
        return;
    };
    let Some(topics) = read::<Topics>(&format!("^{pattern}")) else {
        return;
    };
    if topics.matches(topic) {
        assert!(
            matches!(reach::of_pattern(pattern), TopicScope::Prefix(prefix) if topic.starts_with(&prefix))
        );
        if let Some(output) = read::<TopicTemplate>(output) {
            let written = output.for_topic(topic);
            assert!(!topics.leaving_out([output]).matches(&written));
        }
    }
}
