//! An exact decimal, between its text and its bytes in two's complement.

use std::fmt;

use num_bigint::{BigInt, Sign};
use wasmill_json::{Json, Kind};

use crate::error::{DataError, Result};
use crate::output::JsonText;

/// Converting takes time by the square of the length. This is about 1,200 digits.
const MAX_BYTES: usize = 512;
const MAX_DIGITS: u32 = 2500;

/// `unscaled` divided by ten to the `scale`.
pub(crate) struct Decimal {
    pub unscaled: BigInt,
    pub scale: i64,
}

pub(crate) fn check_size(bytes: &[u8]) -> Result<()> {
    if bytes.len() > MAX_BYTES {
        return Err(DataError::invalid("a decimal has more than 512 bytes"));
    }
    Ok(())
}

/// As a JSON string.
pub(crate) fn write(bytes: &[u8], scale: i64, out: &mut JsonText) -> Result<()> {
    check_size(bytes)?;
    // Nearly all fit a word, and a big integer takes ten times as long to spell.
    if let [first, rest @ ..] = bytes
        && rest.len() < size_of::<i64>()
    {
        let append = |high: i64, &low: &u8| high << 8 | i64::from(low);
        let unscaled = rest.iter().fold(i64::from(*first as i8), append);
        write_digits(itoa::Buffer::new().format(unscaled), scale, out);
    } else {
        write_digits(&BigInt::from_signed_bytes_be(bytes).to_string(), scale, out);
    }
    Ok(())
}

fn write_digits(unscaled: &str, scale: i64, out: &mut JsonText) {
    out.raw("\"");
    spell(unscaled, scale, |piece| out.raw(piece));
    out.raw("\"");
}

fn spell(unscaled: &str, scale: i64, mut put: impl FnMut(&str)) {
    match scale {
        0 => put(unscaled),
        1..=1000 => {
            let (sign, digits) = unscaled.split_at(unscaled.starts_with('-').into());
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
            put(sign);
            put(if whole.is_empty() { "0" } else { whole });
            put(".");
            (fraction.len()..scale as usize).for_each(|_| put("0"));
            put(fraction);
        }
        _ => put(&format!("{unscaled}e{}", -i128::from(scale))),
    }
}

/// The bytes of a decimal that is spelt with just its scale and fits a word, as nearly all do. `None` for any other.
pub(crate) fn plain_bytes(text: &str, precision: usize, scale: i64) -> Option<Vec<u8>> {
    let (whole, fraction) = text.split_once('.')?;
    let (sign, whole) = whole
        .strip_prefix('-')
        .map_or((1, whole), |rest| (-1, rest));
    let is_plain = matches!(whole.as_bytes(), [_] | [b'1'..=b'9', ..])
        && !fraction.is_empty()
        && fraction.len() as i64 == scale
        && whole.len() + fraction.len() <= precision.min(18);
    let mut digits = whole.chars().chain(fraction.chars());
    let append = |high: i64, digit: char| Some(10 * high + i64::from(digit.to_digit(10)?));
    let unscaled = sign * is_plain.then(|| digits.try_fold(0, append))??;
    let sign_bits = unscaled.leading_zeros().max(unscaled.leading_ones());
    Some(unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].into())
}

impl Decimal {
    /// `text` is spelt as a number is in JSON.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_DIGITS as usize || Json::parse(text).ok()?.kind() != Kind::Number {
            return None;
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Some(Self {
            unscaled: [whole, fraction].concat().parse().ok()?,
            scale: (fraction.len() as i64).checked_sub(exponent.parse().ok()?)?,
        })
    }

    /// `None` if that would lose a digit, or make thousands.
    pub fn rescaled(self, scale: i64) -> Option<Self> {
        if scale == self.scale {
            return Some(self);
        }
        let distance = u32::try_from(scale.abs_diff(self.scale)).ok();
        let factor = BigInt::from(10).pow(distance.filter(|&digits| digits <= MAX_DIGITS)?);
        let unscaled = if scale > self.scale {
            self.unscaled * factor
        } else {
            let is_exact = (&self.unscaled % &factor).sign() == Sign::NoSign;
            is_exact.then(|| self.unscaled / factor)?
        };
        Some(Self { unscaled, scale })
    }

    pub fn precision(&self) -> usize {
        self.unscaled.magnitude().to_string().len()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.unscaled.to_signed_bytes_be()
    }

    /// `None` if it needs more.
    pub fn to_fixed_bytes(&self, size: usize) -> Option<Vec<u8>> {
        let bytes = self.to_bytes();
        let is_negative = self.unscaled.sign() == Sign::Minus;
        let padding = vec![if is_negative { 0xff } else { 0 }; size.checked_sub(bytes.len())?];
        (size <= MAX_BYTES).then(|| [padding, bytes].concat())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        spell(&self.unscaled.to_string(), self.scale, |piece| {
            text.push_str(piece)
        });
        f.write_str(&text)
    }
}
