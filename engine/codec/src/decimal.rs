//! An exact decimal, between its text and its bytes in two's complement.

use std::fmt;

use num_bigint::{BigInt, Sign};
use wasmill_json::{Json, Kind};

use crate::error::{DataError, Result};

/// Converting takes time by the square of the length. This is about 1,200 digits.
const MAX_BYTES: usize = 512;
const MAX_DIGITS: u32 = 2500;

/// `unscaled` divided by ten to the `scale`.
pub(crate) struct Decimal {
    pub unscaled: BigInt,
    pub scale: i64,
}

impl Decimal {
    pub fn from_bytes(bytes: &[u8], scale: i64) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(DataError::invalid("a decimal has more than 512 bytes"));
        }
        let unscaled = BigInt::from_signed_bytes_be(bytes);
        Ok(Self { unscaled, scale })
    }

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
        match self.scale {
            0 => self.unscaled.fmt(f),
            1..=1000 => {
                let scale = self.scale as usize;
                let digits = format!("{:01$}", self.unscaled.magnitude(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                let is_negative = self.unscaled.sign() == Sign::Minus;
                write!(
                    f,
                    "{}{whole}.{fraction}",
                    if is_negative { "-" } else { "" }
                )
            }
            scale => write!(f, "{}e{}", self.unscaled, -i128::from(scale)),
        }
    }
}
