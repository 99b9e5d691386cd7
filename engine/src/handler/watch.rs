//! Reports files that have changed and come to rest.
//!
//! What counts is a file's stamp, taken through any symlinks. Events from the operating system only
//! say when to look, and there is a look every two seconds without them. So every way of replacing
//! a file works alike, on any file system.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::{debug, warn};
use wasmill_core::settle::Settle;

use crate::config::Source;

const POLL: Duration = Duration::from_secs(2);
/// The least time between two looks, however busy a watched folder is.
const BREATH: Duration = Duration::from_millis(20);
/// A writer that keeps a file open is waited for until it has been silent for this long.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);

enum Message<K> {
    Watch(BTreeMap<K, Vec<Source>>),
    Event(notify::Result<Event>),
    Stop,
}

/// `K` names a group of files, which is reported once all of them are at rest.
pub struct Watcher<K> {
    messages: mpsc::Sender<Message<K>>,
    changes: UnboundedReceiver<Vec<K>>,
}

impl<K: Clone + Ord + Send + 'static> Watcher<K> {
    pub fn start() -> std::io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let (report, changes) = unbounded_channel();
        let events = messages.clone();
        let notifier =
            notify::recommended_watcher(move |event| _ = events.send(Message::Event(event)));
        let notifier = notifier
            .inspect_err(
                |error| warn!(%error, "files cannot be watched, so they are looked at every 2 s"),
            )
            .ok();
        let state = WatchState {
            notifier,
            groups: BTreeMap::new(),
            folders: BTreeSet::new(),
            files: BTreeSet::new(),
            open: HashMap::new(),
        };
        std::thread::Builder::new()
            .name("watcher".into())
            .spawn(move || state.run(&inbox, &report))?;
        Ok(Self { messages, changes })
    }

    /// Replaces what is watched. A new group is reported once, whether it changes or not.
    pub fn watch(&self, groups: BTreeMap<K, Vec<Source>>) {
        let _ = self.messages.send(Message::Watch(groups));
    }

    pub async fn changes(&mut self) -> Option<Vec<K>> {
        self.changes.recv().await
    }
}

impl<K> Drop for Watcher<K> {
    fn drop(&mut self) {
        let _ = self.messages.send(Message::Stop);
    }
}

/// Each file with its device, inode, size and times, if it exists.
type Stamp = Vec<(PathBuf, Option<[i64; 7]>)>;

struct WatchState<K> {
    notifier: Option<RecommendedWatcher>,
    groups: BTreeMap<K, (Vec<Source>, Settle<Stamp>)>,
    /// The folders that are watched, and the files in them that matter, by their real paths.
    folders: BTreeSet<PathBuf>,
    files: BTreeSet<PathBuf>,
    /// Files that were written to at this time, and not closed since.
    open: HashMap<PathBuf, Instant>,
}

impl<K: Clone + Ord> WatchState<K> {
    fn run(mut self, inbox: &mpsc::Receiver<Message<K>>, report: &UnboundedSender<Vec<K>>) {
        let mut last = Instant::now();
        let mut next = Instant::now() + POLL;
        loop {
            let hint = match inbox.recv_timeout(next.saturating_duration_since(Instant::now())) {
                Ok(Message::Watch(groups)) => {
                    let mut old = std::mem::take(&mut self.groups);
                    for (key, sources) in groups {
                        let settle = old
                            .remove(&key)
                            .map(|(_, settle)| settle)
                            .unwrap_or_default();
                        self.groups.insert(key, (sources, settle));
                    }
                    true
                }
                Ok(Message::Event(event)) => event.map_or(true, |event| self.note(event)),
                Err(RecvTimeoutError::Timeout) => false,
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            };
            if hint {
                next = next.min(last + BREATH);
            }
            if Instant::now() >= next {
                last = Instant::now();
                let changed = self.look(last);
                if !changed.is_empty() && report.send(changed).is_err() {
                    return;
                }
                next = self
                    .groups
                    .values()
                    .filter_map(|(_, settle)| settle.deadline())
                    .fold(last + POLL, Instant::min);
            }
        }
    }

    /// Returns whether the event is a reason to look.
    fn note(&mut self, event: Event) -> bool {
        let matters = event.paths.iter().any(|path| self.files.contains(path));
        match event.kind {
            // Only Linux says when a file is closed.
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                self.open
                    .extend(event.paths.into_iter().map(|path| (path, Instant::now())));
                matters
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => {
                event
                    .paths
                    .iter()
                    .for_each(|path| _ = self.open.remove(path));
                matters
            }
            EventKind::Access(_) => false,
            EventKind::Modify(ModifyKind::Metadata(_)) => matters,
            _ => {
                for path in &event.paths {
                    self.open.remove(path);
                    // A folder of the same name may take its place, and needs a watch of its own.
                    self.unwatch(path);
                }
                true
            }
        }
    }

    fn look(&mut self, now: Instant) -> Vec<K> {
        let list = |sources: &Vec<Source>| {
            Vec::from_iter(
                sources
                    .iter()
                    .flat_map(|source| source.files().unwrap_or_default()),
            )
        };
        let lists: Vec<Vec<PathBuf>> = self
            .groups
            .values()
            .map(|(sources, _)| list(sources))
            .collect();
        let anchors = self
            .groups
            .values()
            .flat_map(|(sources, _)| sources)
            .map(Source::anchor);
        self.follow(
            anchors
                .chain(lists.iter().flatten().cloned())
                .flat_map(|path| folders_behind(&path))
                .collect(),
        );

        self.open
            .retain(|_, written| now.saturating_duration_since(*written) < WRITER_PATIENCE);
        self.files.clear();
        let mut changed = Vec::new();
        for ((key, (_, settle)), files) in self.groups.iter_mut().zip(lists) {
            let real: Vec<PathBuf> = files
                .iter()
                .filter_map(|path| path.canonicalize().ok())
                .collect();
            let busy = real.iter().any(|path| self.open.contains_key(path));
            self.files.extend(real);
            if settle.observe(files.into_iter().map(stamp).collect(), busy, now) {
                changed.push(key.clone());
            }
        }
        changed
    }

    fn follow(&mut self, wanted: BTreeSet<PathBuf>) {
        Vec::from_iter(self.folders.difference(&wanted).cloned())
            .iter()
            .for_each(|folder| self.unwatch(folder));
        let Some(notifier) = &mut self.notifier else {
            return;
        };
        for folder in wanted {
            if !self.folders.contains(&folder) {
                match notifier.watch(&folder, RecursiveMode::NonRecursive) {
                    Ok(()) => _ = self.folders.insert(folder),
                    Err(error) => {
                        debug!(folder = %folder.display(), %error, "a folder cannot be watched, and is polled")
                    }
                }
            }
        }
    }

    fn unwatch(&mut self, folder: &Path) {
        if let Some(notifier) = self
            .notifier
            .as_mut()
            .filter(|_| self.folders.remove(folder))
        {
            let _ = notifier.unwatch(folder);
        }
    }
}

fn stamp(path: PathBuf) -> (PathBuf, Option<[i64; 7]>) {
    let numbers = path.metadata().ok().map(|file| {
        [
            file.dev() as i64,
            file.ino() as i64,
            file.size() as i64,
            file.mtime(),
            file.mtime_nsec(),
            file.ctime(),
            file.ctime_nsec(),
        ]
    });
    (path, numbers)
}

/// The real folders in which a change could make `path` mean other content: the nearest that exists
/// above it, the one that it leads into, and those that hold a symlink on the way.
fn folders_behind(path: &Path) -> Vec<PathBuf> {
    let Ok(path) = std::path::absolute(path) else {
        return Vec::new();
    };
    let nearest = path.ancestors().skip(1).find(|folder| folder.is_dir());
    let links = path
        .ancestors()
        .filter(|step| step.is_symlink())
        .filter_map(Path::parent);
    let real = path.canonicalize().ok();
    let folders = nearest
        .into_iter()
        .chain(links)
        .chain(real.as_deref().and_then(Path::parent));
    folders
        .filter_map(|folder| folder.canonicalize().ok())
        .collect()
}
