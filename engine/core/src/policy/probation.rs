//! Whether a fault is the message's or the version's, while the version has yet to prove itself.

/// `V` is a handle to a version, equal only to handles of the same one.
#[derive(Debug)]
pub struct Probation<V> {
    current: V,
    backup: Backup<V>,
    /// Successes that the current version still owes.
    remaining: u32,
    /// Calls that began while it owed any, and may yet fault. It has passed once both are zero.
    undecided: u32,
    /// The version that the last fault was to be tried on.
    consulted: Option<V>,
}

/// The version that gives a second opinion on a fault.
#[derive(Clone, Debug, PartialEq)]
pub enum Backup<V> {
    None,
    /// There is one, but this node does not have its code.
    OutOfReach,
    Ready(V),
    /// The current version is a canary, and this one runs on the other partitions.
    Baseline(V),
}

impl<V> Backup<V> {
    pub fn version(&self) -> Option<&V> {
        match self {
            Self::Ready(version) | Self::Baseline(version) => Some(version),
            Self::None | Self::OutOfReach => None,
        }
    }
}

/// What to do when a call faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AfterFault {
    /// The fault counts against the message.
    Blame,
    /// The version is gone already. Try the current one, and spend no attempt.
    TryCurrent,
    /// Try [`Probation::second_opinion`]. If that succeeds, ask [`Probation::condemns`].
    TryGood,
    /// Nothing can tell who is to blame. Try again later, and spend no attempt.
    Hold,
}

impl<V: Clone + PartialEq> Probation<V> {
    /// `successes` is the length of the probation.
    pub fn new(version: V, backup: Backup<V>, successes: u32) -> Self {
        Self {
            current: version,
            backup,
            remaining: successes,
            undecided: 0,
            consulted: None,
        }
    }

    /// For the version that runs already, it can only shorten the probation.
    pub fn switch(&mut self, version: V, backup: Backup<V>, successes: u32) {
        let is_same = version == self.current;
        if !is_same || successes == 0 {
            self.undecided = 0;
        }
        if !is_same || successes < self.remaining {
            self.remaining = successes;
        }
        self.current = version;
        self.backup = backup;
        // The handle must not keep a version in memory that is no longer used.
        let consulted = self.consulted.take();
        let mut in_use = self.backup.version().into_iter().chain([&self.current]);
        self.consulted = in_use
            .find(|&each| Some(each) == consulted.as_ref())
            .cloned();
    }

    pub fn current(&self) -> &V {
        &self.current
    }

    pub fn backup(&self) -> &Backup<V> {
        &self.backup
    }

    /// Zero once the current version has passed.
    pub fn remaining(&self) -> u32 {
        self.remaining.max(self.undecided.min(1))
    }

    /// Returns whether the call counts, in which case [`Probation::decided`] must follow.
    pub fn began(&mut self, version: &V) -> bool {
        let counts = *version == self.current && self.remaining > 0;
        self.undecided += u32::from(counts);
        counts
    }

    pub fn succeeded(&mut self, version: &V) {
        if *version == self.current {
            self.remaining = self.remaining.saturating_sub(1);
        }
    }

    /// A call that counts has ended, with any second opinion.
    pub fn decided(&mut self, version: &V) {
        if *version == self.current {
            self.undecided = self.undecided.saturating_sub(1);
        }
    }

    /// A canary gets second opinions after its probation too, so that its faults cost no message.
    pub fn faulted(&mut self, version: &V) -> AfterFault {
        let is_on_probation = self.remaining() > 0;
        let good = match &self.backup {
            Backup::Baseline(baseline) if baseline == version => return AfterFault::Blame,
            _ if *version != self.current => return AfterFault::TryCurrent,
            Backup::Baseline(good) => good,
            Backup::Ready(good) if is_on_probation => good,
            Backup::OutOfReach if is_on_probation => return AfterFault::Hold,
            _ => return AfterFault::Blame,
        };
        self.consulted = Some(good.clone());
        AfterFault::TryGood
    }

    /// After a rollback it is the version that runs, and not the one before that.
    pub fn second_opinion(&self) -> Option<&V> {
        self.consulted.as_ref()
    }

    /// Whether `version` is to be rolled back, now that the good one has succeeded where it faulted.
    pub fn condemns(&self, version: &V) -> bool {
        *version == self.current && self.remaining() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::AfterFault::{Blame, Hold, TryCurrent, TryGood};
    use super::*;

    fn pass(probation: &mut Probation<&'static str>) {
        (0..3).for_each(|_| probation.succeeded(&"new"));
    }

    #[test]
    fn the_old_version_backs_the_new_one_until_its_last_owed_success() {
        let mut probation = Probation::new("new", Backup::Ready("old"), 3);
        ["new", "old", "new"]
            .iter()
            .for_each(|version| probation.succeeded(version));
        assert_eq!(probation.faulted(&"new"), TryGood);
        assert_eq!(probation.second_opinion(), Some(&"old"));
        probation.succeeded(&"new");
        assert_eq!(probation.faulted(&"new"), Blame);
        assert!(!probation.condemns(&"new"));
    }

    #[test]
    fn quick_successes_cannot_pass_a_version_while_an_early_call_may_yet_fault() {
        let mut probation = Probation::new("new", Backup::Ready("old"), 3);
        assert!(probation.began(&"new"));
        pass(&mut probation);
        assert!(!probation.began(&"new"));
        assert_eq!(probation.faulted(&"new"), TryGood);
        probation.decided(&"new");
        assert_eq!(probation.faulted(&"new"), Blame);
    }

    #[test]
    fn of_several_lanes_that_fault_one_rolls_back_and_the_others_get_the_same_version() {
        let mut probation = Probation::new("new", Backup::Ready("old"), 3);
        assert_eq!(probation.faulted(&"new"), TryGood);
        assert!(probation.condemns(&"new"));
        probation.switch("old", Backup::Ready("older"), 3);
        assert!(!probation.condemns(&"new"));
        assert_eq!(probation.second_opinion(), Some(&"old"));
        assert_eq!(probation.faulted(&"new"), TryCurrent);
    }

    #[test]
    fn a_fault_is_held_while_the_good_version_is_out_of_reach() {
        let mut probation = Probation::new("new", Backup::OutOfReach, 3);
        assert_eq!(probation.faulted(&"new"), Hold);
        pass(&mut probation);
        assert_eq!(probation.faulted(&"new"), Blame);
        assert_eq!(
            Probation::new("first", Backup::None, 3).faulted(&"first"),
            Blame
        );
    }

    #[test]
    fn a_canary_gets_second_opinions_to_its_end_and_its_baseline_gets_none() {
        let mut probation = Probation::new("new", Backup::Baseline("old"), 3);
        pass(&mut probation);
        assert_eq!(probation.faulted(&"new"), TryGood);
        assert!(!probation.condemns(&"new"));
        assert_eq!(probation.faulted(&"old"), Blame);
    }

    #[test]
    fn a_renewed_version_does_not_start_its_probation_again() {
        let mut probation = Probation::new("new", Backup::Ready("old"), 3);
        probation.succeeded(&"new");
        probation.switch("new", Backup::Ready("old"), 3);
        assert_eq!(probation.remaining(), 2);
        probation.switch("new", Backup::Ready("old"), 0);
        assert_eq!(probation.faulted(&"new"), Blame);
    }
}
