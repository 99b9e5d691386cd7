//! Creating a topic, with as many of its settings as the brokers allow. Each call blocks.

use std::fmt;
use std::num::NonZeroU32;
use std::ptr::null_mut;

use rdkafka::bindings as rd;
use tracing::warn;

use super::error::{c_string, check, from_code, text};
use super::queries::await_answer;
use super::{Error, ErrorKind, Queries, list};

/// What managed services demand, if they take no default.
const USUAL_REPLICAS: Option<NonZeroU32> = NonZeroU32::new(3);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicSettings(pub Vec<(&'static str, String)>);

impl fmt::Display for TopicSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.0.iter().map(|(name, value)| format!("{name}={value}"));
        f.write_str(&Vec::from_iter(each).join(", "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewTopic {
    pub name: String,
    pub partitions: usize,
    /// `None` leaves it to the brokers.
    pub replicas: Option<NonZeroU32>,
    /// Without these the topic would lose data.
    pub required: TopicSettings,
    pub optional: TopicSettings,
}

impl NewTopic {
    pub fn settings(&self) -> TopicSettings {
        TopicSettings([&self.required.0[..], &self.optional.0].concat())
    }

    /// The most of this topic that `validate` allows. A refusal seldom names a setting, so each is tried.
    fn negotiate(&self, validate: impl Fn(&Self) -> Result<(), Error>) -> Result<Self, Error> {
        let refusal_of = |topic: &Self| match validate(topic) {
            Err(error) if error.kind == ErrorKind::Disallowed => Ok(Some(error)),
            other => other.map(|()| None),
        };
        let mut allowed = Self {
            optional: TopicSettings::default(),
            ..self.clone()
        };
        if let Some(refusal) = refusal_of(&allowed)? {
            allowed.replicas = self.replicas.or(USUAL_REPLICAS);
            if refusal_of(&allowed)?.is_some() {
                return Err(self.explain(&refusal));
            }
        }
        for setting in &self.optional.0 {
            allowed.optional.0.push(setting.clone());
            if refusal_of(&allowed)?.is_some() {
                allowed.optional.0.pop();
            }
        }
        Ok(allowed)
    }

    fn explain(&self, refusal: &Error) -> Error {
        let least = match self.required.0.is_empty() {
            true => "no setting".into(),
            false => format!("only {}, which it needs", self.required),
        };
        let text = format!(
            "the brokers refuse to create {} even with {least}: {refusal}",
            self.name
        );
        Error::new(ErrorKind::Disallowed, text)
    }

    fn left_out_of(&self, allowed: &Self) -> TopicSettings {
        let mut left_out = self.optional.clone();
        left_out.0.retain(|each| !allowed.optional.0.contains(each));
        left_out
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Create,
    Validate,
}

impl Queries {
    /// It is no error if the topic exists already.
    pub fn create_topic(&self, topic: &NewTopic) -> Result<(), Error> {
        let left_out = self.with_fallback(topic, Purpose::Create)?;
        if !left_out.0.is_empty() {
            warn!(
                topic = topic.name,
                left_out = left_out.to_string(),
                "the brokers refuse some settings, so the topic was created without them"
            );
        }
        Ok(())
    }

    /// Creates nothing, and returns the settings that would be left out.
    pub fn validate_topic(&self, topic: &NewTopic) -> Result<TopicSettings, Error> {
        self.with_fallback(topic, Purpose::Validate)
    }

    fn with_fallback(&self, topic: &NewTopic, purpose: Purpose) -> Result<TopicSettings, Error> {
        match self.request_topic(topic, purpose) {
            Err(error) if error.kind == ErrorKind::Disallowed => {
                let allowed =
                    topic.negotiate(|each| self.request_topic(each, Purpose::Validate))?;
                self.request_topic(&allowed, purpose)?;
                Ok(topic.left_out_of(&allowed))
            }
            result => result.map(|()| TopicSettings::default()),
        }
    }

    fn request_topic(&self, topic: &NewTopic, purpose: Purpose) -> Result<(), Error> {
        let name = c_string(&topic.name)?;
        let answers = self.private_queue()?;
        let settings = topic.settings().0.into_iter();
        let settings = settings.map(|(key, value)| Ok((c_string(key)?, c_string(&value)?)));
        let settings: Vec<_> = settings.collect::<Result<_, Error>>()?;
        let replicas = topic.replicas.map_or(-1, |count| count.get() as i32);
        let options = self.admin_options();
        let mut reason = [0; 200];
        // SAFETY: the request copies the topic and the options. All that is read below belongs to the
        // event, which lives to the end of the block.
        unsafe {
            let mut new = rd::rd_kafka_NewTopic_new(
                name.as_ptr(),
                topic.partitions as i32,
                replicas,
                reason.as_mut_ptr(),
                reason.len(),
            );
            if new.is_null() {
                return Err(Error::other(text(reason.as_ptr())));
            }
            for (key, value) in &settings {
                rd::rd_kafka_NewTopic_set_config(new, key.as_ptr(), value.as_ptr());
            }
            let only_validates = (purpose == Purpose::Validate).into();
            rd::rd_kafka_AdminOptions_set_validate_only(
                options.raw(),
                only_validates,
                null_mut(),
                0,
            );
            rd::rd_kafka_CreateTopics(self.0.raw(), &mut new, 1, options.raw(), answers.raw());
            rd::rd_kafka_NewTopic_destroy(new);

            let answer = await_answer(&answers, "creating it")?;
            let mut count = 0;
            let results = rd::rd_kafka_CreateTopics_result_topics(
                rd::rd_kafka_event_CreateTopics_result(answer.raw()),
                &mut count,
            );
            list::slice(results, count).iter().try_for_each(|&result| {
                match rd::rd_kafka_topic_result_error(result) {
                    rd::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS => Ok(()),
                    code => check(code).map_err(|_| {
                        from_code(code, text(rd::rd_kafka_topic_result_error_string(result)))
                    }),
                }
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn negotiate(is_allowed: impl Fn(&NewTopic) -> bool) -> Result<NewTopic, Error> {
        let settings = |names: &[&'static str]| {
            TopicSettings(names.iter().map(|&name| (name, "1".into())).collect())
        };
        let topic = NewTopic {
            name: "t".into(),
            partitions: 1,
            replicas: None,
            required: settings(&["a"]),
            optional: settings(&["b", "c", "d"]),
        };
        let refusal = || Error::new(ErrorKind::Disallowed, "no");
        topic.negotiate(|each| is_allowed(each).then_some(()).ok_or_else(refusal))
    }

    fn lacks(topic: &NewTopic, name: &str) -> bool {
        topic.settings().0.iter().all(|(own, _)| *own != name)
    }

    #[test]
    fn only_what_is_refused_is_left_out() {
        let allowed = negotiate(|topic| lacks(topic, "c")).unwrap();
        assert_eq!(allowed.settings().to_string(), "a=1, b=1, d=1");
        assert_eq!(allowed.replicas, None);
    }

    #[test]
    fn three_replicas_are_asked_for_where_the_default_is_refused() {
        let allowed = negotiate(|topic| topic.replicas == USUAL_REPLICAS).unwrap();
        assert_eq!(allowed.settings().to_string(), "a=1, b=1, c=1, d=1");
    }

    #[test]
    fn a_required_setting_is_named_and_never_left_out() {
        assert_eq!(
            negotiate(|topic| lacks(topic, "a"))
                .unwrap_err()
                .to_string(),
            "the brokers refuse to create t even with only a=1, which it needs: no"
        );
    }
}
