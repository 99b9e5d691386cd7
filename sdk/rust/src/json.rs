//! Writes JSON whose numbers are spelt as they were read.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// `source` is the text that `value` may have been read from.
pub(crate) fn write(value: &impl Serialize, source: &[u8]) -> serde_json::Result<Vec<u8>> {
    // Most handlers change little, so this is seldom outgrown.
    let mut buffer = Vec::with_capacity(source.len() + 64);
    let formatter = AsWritten {
        source,
        spellings: OnceCell::new(),
    };
    value.serialize(&mut Serializer::with_formatter(&mut buffer, formatter))?;
    Ok(buffer)
}

/// With `arbitrary_precision`, serde_json keeps a number's digits, but turns `1E5` into `1e+5`.
struct AsWritten<'a> {
    source: &'a [u8],
    /// The source's numbers with an exponent, by serde_json's spelling of them.
    spellings: OnceCell<BTreeMap<String, &'a str>>,
}

impl Formatter for AsWritten<'_> {
    fn write_number_str<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        number: &str,
    ) -> io::Result<()> {
        let spellings = || self.spellings.get_or_init(|| spellings(self.source));
        let written = number.contains('e').then(|| spellings().get(number));
        out.write_all(written.flatten().unwrap_or(&number).as_bytes())
    }
}

fn spellings(source: &[u8]) -> BTreeMap<String, &str> {
    let words = source
        .split(|byte| byte.is_ascii_whitespace() || b",:[]{}".contains(byte))
        .filter_map(|word| str::from_utf8(word).ok())
        .filter(|word| word.contains(['e', 'E']));
    words
        .filter_map(|word| Some((word.parse::<serde_json::Number>().ok()?.to_string(), word)))
        .collect()
}
