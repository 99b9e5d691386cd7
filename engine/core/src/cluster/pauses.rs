//! Which partitions of a subscription are paused.

use std::collections::BTreeMap;

/// Every partition, those of a topic, or one.
pub type Scope = Option<(String, Option<i32>)>;

/// The last pause or resume of a scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PauseSetting {
    /// Of the settings that cover a partition, the one with the highest holds.
    pub order: i64,
    /// In milliseconds since the Unix epoch: `i64::MAX` for a pause without end, and 0 for a resume.
    pub until: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pauses(pub BTreeMap<Scope, PauseSetting>);

impl Pauses {
    /// When the partition's pause ends, if it has one at `now`.
    pub fn until(&self, topic: &str, partition: i32, now: i64) -> Option<i64> {
        let scopes = || {
            [
                None,
                Some((topic.to_owned(), None)),
                Some((topic.to_owned(), Some(partition))),
            ]
        };
        let settings = (!self.0.is_empty())
            .then(scopes)?
            .into_iter()
            .filter_map(|scope| self.0.get(&scope));
        Some(settings.max_by_key(|setting| setting.order)?.until).filter(|&until| until > now)
    }
}

#[test]
fn the_latest_setting_holds_however_wide_its_scope() {
    let mut pauses = Pauses::default();
    let mut say = |order, scope, until| {
        pauses.0.insert(scope, PauseSetting { order, until });
        [("a", 0), ("a", 1), ("b", 0)].map(|(topic, partition)| pauses.until(topic, partition, 100))
    };
    assert_eq!(say(1, None, 500), [Some(500); 3]);
    assert_eq!(
        say(2, Some(("a".into(), Some(1))), 0),
        [Some(500), None, Some(500)]
    );
    assert_eq!(
        say(3, Some(("a".into(), None)), 101),
        [Some(101), Some(101), Some(500)]
    );
    assert_eq!(say(4, None, 100), [None; 3]);
}
