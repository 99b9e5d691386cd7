//! Which version of a handler runs, and which one to go back to.

/// `V` is a handle to a version, equal only to handles of the same one.
#[derive(Debug)]
pub struct Probation<V> {
    current: V,
    /// Successes that the current version still owes.
    remaining: u32,
    /// Calls that began while it owed any, and may yet fault. It has passed once both are zero.
    undecided: u32,
    /// How far the current version has got.
    experience: Experience,
    good: Option<Good<V>>,
    /// No version had handled a message, as on a standby, so one that was never called stands in.
    good_is_untried: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Experience {
    #[default]
    Untried,
    Called,
    Worked,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Good<V> {
    pub version: V,
    /// It passed probation. Until any version has, an earlier one stands in, so that a quiet topic
    /// is protected too.
    pub passed: bool,
}

/// What to do when a call faults.
#[derive(Debug, PartialEq)]
pub enum AfterFault<V> {
    /// The fault counts against the message.
    Blame,
    /// The version is gone already. Try the current one, and spend no attempt.
    TryCurrent,
    /// Try this one. If it succeeds, call [`Probation::roll_back`].
    TryGood(V),
}

impl<V: Clone + PartialEq> Probation<V> {
    /// `successes` is the length of the probation.
    pub fn new(version: V, successes: u32, good: Option<Good<V>>) -> Self {
        let mut probation = Self {
            current: version.clone(),
            remaining: 0,
            undecided: 0,
            experience: Experience::Untried,
            good,
            good_is_untried: false,
        };
        probation.switch(version, successes);
        probation
    }

    pub fn current(&self) -> &V {
        &self.current
    }

    pub fn good(&self) -> Option<&Good<V>> {
        self.good.as_ref()
    }

    /// Zero once the current version has passed.
    pub fn remaining(&self) -> u32 {
        self.remaining.max(self.undecided.min(1))
    }

    /// Returns whether the call counts, in which case [`Probation::decided`] must follow.
    pub fn began(&mut self, version: &V) -> bool {
        let counts = *version == self.current && self.remaining > 0;
        if counts {
            self.undecided += 1;
            self.experience = self.experience.max(Experience::Called);
        }
        counts
    }

    /// A call that counts has ended, with any second opinion. Returns whether the version has now passed.
    pub fn decided(&mut self, version: &V) -> bool {
        if *version != self.current || self.undecided == 0 {
            return false;
        }
        self.undecided -= 1;
        (self.remaining() == 0).then(|| self.promote()).is_some()
    }

    /// A version that has passed before need not pass again.
    pub fn deploy(&mut self, version: V, successes: u32) {
        let good = self.good.as_ref();
        let stands_in = match self.experience {
            Experience::Worked => good.is_none_or(|good| !good.passed),
            Experience::Called => false,
            Experience::Untried => {
                version != self.current
                    && good.is_none_or(|good| self.good_is_untried && good.version != version)
            }
        };
        if stands_in {
            self.promote();
        }
        self.switch(version, successes);
    }

    fn switch(&mut self, version: V, successes: u32) {
        self.experience = Experience::Untried;
        self.undecided = 0;
        let passed = self
            .good
            .as_ref()
            .is_some_and(|good| good.passed && good.version == version);
        self.current = version;
        self.remaining = if passed { 0 } else { successes };
        if self.remaining == 0 {
            self.promote();
        }
    }

    /// Counts a success, and returns whether that changed [`Probation::good`].
    pub fn succeeded(&mut self, version: &V) -> bool {
        if *version != self.current || self.remaining == 0 {
            return false;
        }
        self.remaining -= 1;
        self.experience = Experience::Worked;
        (self.remaining() == 0 || self.good.is_none())
            .then(|| self.promote())
            .is_some()
    }

    pub fn faulted(&self, version: &V) -> AfterFault<V> {
        match &self.good {
            _ if *version != self.current => AfterFault::TryCurrent,
            Some(good) if self.remaining() > 0 && good.version != *version => {
                AfterFault::TryGood(good.version.clone())
            }
            _ => AfterFault::Blame,
        }
    }

    /// The good version succeeded where `version` faulted. Returns false if that no longer
    /// matters, because `version` has been replaced or has passed in the meantime.
    pub fn roll_back(&mut self, version: &V, successes: u32) -> bool {
        let AfterFault::TryGood(good) = self.faulted(version) else {
            return false;
        };
        self.switch(good, successes);
        true
    }

    fn promote(&mut self) {
        let passed = self.remaining() == 0;
        self.good = Some(Good {
            version: self.current.clone(),
            passed,
        });
        self.good_is_untried = !passed && self.experience == Experience::Untried;
    }
}

#[cfg(test)]
mod tests {
    use super::AfterFault::{Blame, TryCurrent, TryGood};
    use super::*;

    fn on_trial() -> Probation<&'static str> {
        Probation::new(
            "new",
            3,
            Some(Good {
                version: "old",
                passed: true,
            }),
        )
    }

    #[test]
    fn the_old_version_backs_the_new_one_until_its_last_owed_success() {
        let mut probation = on_trial();
        assert!(
            !probation.succeeded(&"new")
                && !probation.succeeded(&"old")
                && !probation.succeeded(&"new")
        );
        assert_eq!(probation.faulted(&"new"), TryGood("old"));
        assert!(probation.succeeded(&"new"));
        assert_eq!(probation.faulted(&"new"), Blame);
        assert!(!probation.roll_back(&"new", 3));
    }

    #[test]
    fn quick_successes_cannot_pass_a_version_while_an_early_call_may_yet_fault() {
        let mut probation = on_trial();
        assert!(probation.began(&"new"));
        assert!((0..5).all(|_| !probation.succeeded(&"new")) && !probation.began(&"new"));
        assert_eq!(
            (probation.faulted(&"new"), probation.remaining()),
            (TryGood("old"), 1)
        );
        assert!(probation.decided(&"new"));
        assert_eq!(probation.faulted(&"new"), Blame);
    }

    #[test]
    fn of_several_lanes_that_fault_one_rolls_back_and_none_blames_its_message() {
        let mut probation = on_trial();
        assert!(probation.roll_back(&"new", 3) && !probation.roll_back(&"new", 3));
        assert_eq!((*probation.current(), probation.remaining()), ("old", 0));
        assert_eq!(probation.faulted(&"new"), TryCurrent);
    }

    #[test]
    fn a_version_that_never_passed_is_not_gone_back_to() {
        let mut probation = on_trial();
        probation.succeeded(&"new");
        probation.deploy("newer", 3);
        assert_eq!(probation.faulted(&"newer"), TryGood("old"));
    }

    #[test]
    fn until_one_has_passed_the_latest_that_worked_stands_in() {
        let mut probation = Probation::new("first", 3, None);
        assert_eq!(probation.faulted(&"first"), Blame);
        assert!(probation.succeeded(&"first"));
        assert_eq!(probation.faulted(&"first"), Blame);
        probation.deploy("second", 3);
        assert_eq!(probation.faulted(&"second"), TryGood("first"));
        probation.succeeded(&"second");
        // One success is no pass, so the version before still backs it.
        assert_eq!(probation.faulted(&"second"), TryGood("first"));
        probation.deploy("third", 3);
        probation.deploy("fourth", 3);
        assert_eq!(probation.faulted(&"fourth"), TryGood("second"));
    }

    #[test]
    fn where_none_has_worked_the_latest_that_never_failed_stands_in() {
        let mut probation = Probation::new("first", 3, None);
        probation.deploy("second", 3);
        assert_eq!(probation.faulted(&"second"), TryGood("first"));
        probation.deploy("third", 3);
        assert!(probation.began(&"third"));
        assert_eq!(probation.faulted(&"third"), TryGood("second"));
        probation.deploy("fourth", 3);
        assert_eq!(probation.faulted(&"fourth"), TryGood("second"));
    }

    #[test]
    fn without_probation_there_is_no_rollback() {
        let mut probation = on_trial();
        probation.deploy("newer", 0);
        assert_eq!(probation.faulted(&"newer"), Blame);
    }
}
