//! With `arbitrary_precision`, serde_json keeps a number's digits, but turns `1E5` into `1e+5`.

use std::cell::OnceCell;
use std::collections::BTreeMap;

pub struct Spellings<'a> {
    source: &'a [u8],
    /// The source's numbers with an exponent, by serde_json's spelling of them.
    exponents: OnceCell<BTreeMap<String, &'a str>>,
}

impl<'a> Spellings<'a> {
    pub fn of(source: &'a [u8]) -> Self {
        Self {
            source,
            exponents: OnceCell::new(),
        }
    }

    /// The number as the source has it.
    pub fn restore<'n>(&'n self, number: &'n str) -> &'n str {
        let exponents = || self.exponents.get_or_init(|| exponents(self.source));
        let written = number.contains('e').then(|| exponents().get(number));
        written.flatten().unwrap_or(&number)
    }
}

fn exponents(source: &[u8]) -> BTreeMap<String, &str> {
    let words = source
        .split(|byte| byte.is_ascii_whitespace() || b",:[]{}".contains(byte))
        .filter_map(|word| str::from_utf8(word).ok())
        .filter(|word| word.contains(['e', 'E']));
    words
        .filter_map(|word| Some((word.parse::<serde_json::Number>().ok()?.to_string(), word)))
        .collect()
}
