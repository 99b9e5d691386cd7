//! The node's one database, which holds all of its replicas. It is only a cache of Kafka, so one
//! that fails in any way is thrown away.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tracing::warn;

use super::database::{Database, DiskError};
use super::{checkpoint, janitor};

/// So many nodes can share one `state_dir`.
const SLOTS: usize = 64;

/// It touches no file before a subscription with state starts.
pub struct Disk {
    /// `None` for a temporary folder.
    root: Option<PathBuf>,
    max_bytes: u64,
    open: Mutex<Option<Open>>,
}

struct Open {
    database: Option<Arc<Database>>,
    slot: Slot,
}

/// A folder that is this process's alone. Each database in it has a new subfolder, since a failed one may still be in use.
struct Slot {
    path: PathBuf,
    _lock: File,
    _temporary: Option<tempfile::TempDir>,
}

impl Disk {
    pub fn new(root: Option<PathBuf>, max_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            root,
            max_bytes,
            open: Mutex::default(),
        })
    }

    /// As of a second ago. `None` unless it is in use.
    pub fn bytes(&self) -> Option<u64> {
        let open = self.open.try_lock()?;
        Some(open.as_ref()?.database.as_ref()?.bytes.load(Relaxed))
    }

    /// Spares the next start from reading the last seconds of the changelogs again. It blocks.
    pub fn save(&self) {
        let open = self.open.lock();
        if let Some(database) = open.as_ref().and_then(|open| open.database.as_ref()) {
            // After a failure, it does read them.
            let _ = checkpoint::take(database);
        }
    }

    /// It blocks.
    pub(super) fn database(&self) -> Result<Arc<Database>, DiskError> {
        let open = &mut *self.open.lock();
        let Open { database, slot } = match open {
            Some(open) => open,
            None => open.insert(Open {
                database: None,
                slot: Slot::take(self.root.as_deref())?,
            }),
        };
        if let Some(sound) = database.as_ref().filter(|known| known.failure().is_none()) {
            return Ok(sound.clone());
        }
        let earlier = match database.take() {
            Some(failed) => failed.failure().map(Err),
            None => slot
                .last()?
                .map(|path| Database::open(&path, self.max_bytes)),
        };
        let opened = match earlier {
            Some(Ok(opened)) => opened,
            unusable => {
                if let Some(Err(DiskError::Failed(error))) = unusable {
                    warn!(path = %slot.path.display(), error, "the state on disk cannot be used, and will be rebuilt");
                }
                Database::open(&slot.renew()?, self.max_bytes)?
            }
        };
        janitor::start(&opened)?;
        Ok(database.insert(opened).clone())
    }
}

impl Slot {
    fn take(root: Option<&Path>) -> io::Result<Self> {
        let temporary = root.is_none().then(tempfile::tempdir).transpose()?;
        let root = root.or(temporary.as_ref().map(|folder| folder.path()));
        let root = root.map(Path::to_owned).unwrap_or_default();
        let in_root = |error: io::Error| io::Error::other(format!("{}: {error}", root.display()));
        for number in 0..SLOTS {
            let path = root.join(number.to_string());
            std::fs::create_dir_all(&path).map_err(in_root)?;
            let lock = File::create(path.join("lock")).map_err(in_root)?;
            if lock.try_lock().is_ok() {
                return Ok(Self {
                    path,
                    _lock: lock,
                    _temporary: temporary,
                });
            }
        }
        Err(in_root(io::Error::other("too many nodes share it")))
    }

    fn databases(&self) -> io::Result<BTreeMap<u64, PathBuf>> {
        let mut found = BTreeMap::new();
        for entry in self.path.read_dir()? {
            let entry = entry?;
            let number = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            found.extend(number.map(|number| (number, entry.path())));
        }
        Ok(found)
    }

    fn last(&self) -> io::Result<Option<PathBuf>> {
        Ok(self.databases()?.into_values().next_back())
    }

    /// Removes all databases, and returns the path for the next.
    fn renew(&self) -> io::Result<PathBuf> {
        let earlier = self.databases()?;
        let number = earlier
            .keys()
            .next_back()
            .map_or(0, |last| last.saturating_add(1));
        earlier.values().try_for_each(std::fs::remove_dir_all)?;
        Ok(self.path.join(number.to_string()))
    }
}
