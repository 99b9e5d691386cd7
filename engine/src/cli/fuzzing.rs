//! The readers of `wasmill test`'s files, as a fuzz target.

use super::trial::input::{self, Format};
use super::trial::lines::Line;
use super::trial::verdict::Verdict;

pub fn input_line(bytes: &[u8]) {
    let Some(line) = Line::new(bytes) else {
        return;
    };
    for format in [Format::Auto, Format::Values, Format::Records] {
        let _ = input::sample(line, format);
    }
    if let Ok(verdict) = Verdict::parse(line) {
        let printed = verdict.to_json().to_string();
        assert!(Verdict::parse(Line::Text(&printed)).is_ok(), "{printed}");
    }
}
