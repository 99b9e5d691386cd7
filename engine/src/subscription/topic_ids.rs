//! Notices a topic that was deleted and made anew.
//!
//! Its leader epochs start again at 0, and librdkafka ignores a leader whose epoch is lower than
//! one it has seen. A client that knew the old topic can then ask the wrong broker for ever.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::kafka::{Error, Queries};

/// The topics that a set of clients has used, with the id that each had then, if Kafka told.
#[derive(Default)]
pub struct TopicIds(Mutex<HashMap<String, Option<u128>>>);

impl TopicIds {
    /// It blocks if a name is new.
    pub fn watch(&self, queries: &Queries, name: &str) {
        if !self.0.lock().contains_key(name) {
            let id = queries
                .topic_ids(&[name.into()])
                .ok()
                .and_then(|mut found| found.remove(name));
            self.0.lock().entry(name.into()).or_insert(id);
        }
    }

    /// The watched topics whose id has changed. It blocks.
    pub fn find_changed(&self, queries: &Queries) -> Result<Vec<String>, Error> {
        let names = Vec::from_iter(self.0.lock().keys().cloned());
        let found = queries.topic_ids(&names)?;
        let mut known = self.0.lock();
        let mut is_changed = |name: &str, id| {
            known
                .get_mut(name)
                .is_some_and(|old| *old.get_or_insert(id) != id)
        };
        Ok(found
            .into_iter()
            .filter(|(name, id)| is_changed(name, *id))
            .map(|(name, _)| name)
            .collect())
    }
}
