//! Reads a file of JSON Lines.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use super::message::LineError;
use crate::cli::Error;

const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Line<'a> {
    Text(&'a str),
    Binary(&'a [u8]),
}

impl<'a> Line<'a> {
    /// `None` if it is blank.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match str::from_utf8(bytes).map(str::trim) {
            Ok("") => None,
            // Text with a NUL is UTF-16.
            Ok(text) if !text.contains('\0') => Some(Self::Text(text)),
            _ => Some(Self::Binary(bytes)),
        }
    }

    pub fn text(self) -> Result<&'a str, LineError> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Binary(_) => Err(LineError::NotUtf8),
        }
    }
}

/// Each line that is not blank, parsed, with its number. `-` is stdin.
pub fn read<T>(
    path: &Path,
    parse: impl Fn(Line<'_>) -> Result<T, LineError>,
) -> Result<Vec<(usize, T)>, Error> {
    let problem =
        |place: &str, why: &dyn Display| Error::Usage(format!("{}{place}: {why}", path.display()));
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    let length = if path == "-" {
        read(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read(&mut file))
    };
    if length.map_err(|error| problem("", &error))? as u64 > MAX_FILE_BYTES {
        return Err(problem("", &"it is larger than the limit of 1 GiB"));
    }
    let mut parsed = Vec::new();
    for (number, line) in (1..).zip(bytes.split(|&byte| byte == b'\n')) {
        if let Some(line) = Line::new(line) {
            let item = parse(line).map_err(|why| problem(&format!(":{number}"), &why))?;
            parsed.push((number, item));
        }
    }
    Ok(parsed)
}
