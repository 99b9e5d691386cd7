//! The files that something is read from, which are watched, and the reading of them.

use std::io;
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    File(PathBuf),
    /// A folder, and a pattern under it.
    Pattern(PathBuf, String),
}

/// Why the files that a pattern matches cannot be listed.
#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("not a valid file pattern: {}", .0.msg)]
    Pattern(glob::PatternError),
    #[error(transparent)]
    Unreadable(glob::GlobError),
}

impl Source {
    /// The files as they are now. A plain file is listed even if it does not exist.
    pub fn files(&self) -> Result<Vec<PathBuf>, ListError> {
        let (folder, pattern) = match self {
            Self::File(path) => return Ok(vec![path.clone()]),
            Self::Pattern(folder, pattern) => {
                (glob::Pattern::escape(&folder.to_string_lossy()), pattern)
            }
        };
        let found = glob::glob(&Path::new(&folder).join(pattern).to_string_lossy());
        let found = found.map_err(ListError::Pattern)?;
        // Editors keep their locks and backups under names that start with a dot, and so does
        // Kubernetes its older copies. The crate's own option for this panics on a name that is not UTF-8.
        let dots = |path: &Path| {
            path.iter()
                .filter(|part| part.as_encoded_bytes().starts_with(b".") && *part != ".")
                .count()
        };
        let written = dots(&Path::new(&folder).join(pattern));
        let visible = found.filter(|path| !path.as_ref().is_ok_and(|path| dots(path) > written));
        visible
            .collect::<Result<_, _>>()
            .map_err(ListError::Unreadable)
    }

    /// A path in the folder where a new file of this source would appear.
    pub fn anchor(&self) -> PathBuf {
        match self {
            Self::File(path) => path.clone(),
            Self::Pattern(folder, pattern) => folder.join(pattern),
        }
    }
}

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file of bounded size.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut bounded = std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1);
    if bounded.read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    Ok(bytes)
}

/// The same as text, without its byte order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    match String::from_utf8(read_bytes(path)?) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}
