//! Tells a 403 that is about one message from one that is about the credential.
//!
//! After a revocation, every later request is forbidden. So the message is to blame if a later one
//! was accepted. Requests can overtake each other, though, so that counts only while hardly any
//! that are later still were forbidden. Runs are named by their serials, which are in order of sending.

/// With more runs than this forbidden since the last that was accepted, no message is blamed.
const MAX_DOUBTS: usize = 3;
/// With any, a message must have failed this often. By then further traffic has shown a revocation.
const FAILURES_IN_DOUBT: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Acceptance {
    accepted: Option<u64>,
    /// The latest runs after that one in which a message got its first 403, the latest first.
    doubts: [Option<u64>; MAX_DOUBTS + 1],
    /// The latest run in which a message was blamed. It shows that this destination forbids single messages.
    blamed: Option<u64>,
    has_forbidden: bool,
}

impl Acceptance {
    pub fn is_blank(&self) -> bool {
        !self.has_forbidden
    }

    pub fn note_accepted(&mut self, run: u64) {
        self.accepted = self.accepted.max(Some(run));
        for doubt in &mut self.doubts {
            doubt.take_if(|doubt| *doubt < run);
        }
    }

    /// A message has got its first 403.
    pub fn note_forbidden(&mut self, run: u64) {
        self.has_forbidden = true;
        let oldest = self.accepted.max(self.doubts[MAX_DOUBTS]);
        if Some(run) > oldest && !self.doubts.contains(&Some(run)) {
            self.doubts[MAX_DOUBTS] = Some(run);
            self.doubts.sort_unstable_by(|a, b| b.cmp(a));
        }
    }

    pub fn note_blamed(&mut self, run: u64) {
        self.blamed = self.blamed.max(Some(run));
    }

    /// Whether a message that was first forbidden in that run is to blame for another 403.
    pub fn blames(&self, first_forbidden: u64, failures: u32) -> bool {
        let has_witness = self.accepted.max(self.blamed) > Some(first_forbidden);
        match self.doubts.iter().flatten().count() {
            0 => has_witness,
            1..=MAX_DOUBTS => has_witness && failures >= FAILURES_IN_DOUBT,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs 0, 1 and so on were accepted (`.`) or forbidden (`x`).
    fn after(answers: &str) -> Acceptance {
        let mut acceptance = Acceptance::default();
        for (run, answer) in (0..).zip(answers.chars()) {
            match answer {
                '.' => acceptance.note_accepted(run),
                _ => acceptance.note_forbidden(run),
            }
        }
        acceptance
    }

    #[test]
    fn a_message_is_blamed_only_if_later_ones_get_through() {
        assert!(after(".x.").blames(1, 1));
        assert!(!after("..x").blames(2, 100));
        assert!(!after(".x.x").blames(1, 1) && after(".x.x").blames(1, 4));
        assert!(
            !after(".x.xxxx").blames(1, 100),
            "one was overtaken at a revocation"
        );
    }
}
