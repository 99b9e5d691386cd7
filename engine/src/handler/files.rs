//! Files that only the user can read or write, replaced whole or not at all.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use tokio::sync::{Semaphore, SemaphorePermit};

/// Each takes a thread, and all subscriptions of a node read and store their handlers at the same moment.
static AT_THE_DISK: Semaphore = Semaphore::const_new(4);

/// Hold it for one piece of blocking work on a handler's files.
pub async fn turn() -> Option<SemaphorePermit<'static>> {
    AT_THE_DISK.acquire().await.ok()
}

/// The file's content, unless someone else may have written it. `None` if it does not exist.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut file = match File::open(path) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(None);
        }
        file => file?,
    };
    // The check is on the open file, not its path, so the file cannot be swapped after it.
    let metadata = file.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user could have written it"));
    }
    let mut content = Vec::new();
    file.read_to_end(&mut content).map(|_| Some(content))
}

/// `durable` waits for the disk, so that the file also survives a loss of power.
pub fn write(path: &Path, parts: &[&[u8]], durable: bool) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    if folder.metadata()?.mode() & 0o077 != 0 {
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    parts.iter().try_for_each(|part| draft.write_all(part))?;
    if durable {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    if durable {
        File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}
