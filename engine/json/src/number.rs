//! The exact value of a JSON number.

use std::cmp::Ordering;

/// `0.DIGITS` times ten to the `exponent`. Each value has one form, so `19.90` equals `1.99e1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Number {
    /// -1, 0 or 1.
    sign: i8,
    exponent: i128,
    /// Without zeros at either end.
    digits: String,
}

impl Number {
    pub(crate) fn of_valid(text: &str) -> Self {
        let unsigned = text.trim_start_matches('-');
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Self::default();
        }
        // Exponents of more than 38 digits are not told apart.
        let overflow = if power.starts_with('-') {
            i128::MIN
        } else {
            i128::MAX
        };
        let power = power.parse().unwrap_or(overflow);
        Self {
            sign: if text.starts_with('-') { -1 } else { 1 },
            exponent: power.saturating_add(significant.len() as i128 - fraction.len() as i128),
            digits: significant.trim_end_matches('0').into(),
        }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let magnitude = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        let within_sign = if self.sign < 0 {
            magnitude.reverse()
        } else {
            magnitude
        };
        self.sign.cmp(&other.sign).then(within_sign)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
