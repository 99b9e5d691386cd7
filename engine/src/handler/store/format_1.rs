//! The first release's store: a line of JSON that holds secrets in clear, then the last good `.wasm`.

use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use tracing::{info, warn};
use wasmill_core::cluster::versions::{Mark, MarkKind};

use super::{EXTENSION, Store, Stored, damaged};
use crate::config::{self, Secrets, Terms};
use crate::handler::Spec;
use crate::handler::code::Wasm;

pub(super) const START: &[u8] = br#"{"format":1,"#;

#[derive(Deserialize)]
struct Head {
    sha256: String,
    past: Past,
}

#[derive(Deserialize)]
struct Past {
    passed: bool,
    terms: TermsWithSecrets,
    rolled_back: Vec<RolledBack>,
}

#[derive(Deserialize)]
struct RolledBack {
    sha256: String,
    terms: TermsWithSecrets,
    reason: String,
}

#[derive(Deserialize)]
struct TermsWithSecrets {
    secrets: Vec<String>,
    #[serde(flatten)]
    terms: Terms,
}

/// Replaces the file. If that cannot be done, the secrets stay there, and a warning says so.
pub(super) fn migrate(
    store: &Store,
    content: &[u8],
    own: Option<&config::Handler>,
) -> io::Result<Stored> {
    let (stored, wasm) = convert(store, content, own).inspect_err(|_| remove(&store.path))?;
    let path = store.path.display();
    match store.write(&stored, &[wasm]) {
        Ok(()) => info!(%path, "the stored versions were migrated, and their secrets removed"),
        Err(error) => warn!(%path, %error, "a file that holds secrets cannot be migrated"),
    }
    Ok(stored)
}

fn convert(
    store: &Store,
    content: &[u8],
    own: Option<&config::Handler>,
) -> io::Result<(Stored, Wasm)> {
    let line_end = content.iter().position(|&byte| byte == b'\n');
    let (head, wasm) = content.split_at(line_end.ok_or_else(|| damaged(()))? + 1);
    let Head { sha256, past } = serde_json::from_slice(head).map_err(damaged)?;
    let wasm = Wasm::verified(wasm.into(), &sha256).map_err(damaged)?;

    // What happened in the cluster since the file was written must count as later.
    let written_at = store
        .path
        .metadata()?
        .modified()?
        .duration_since(std::time::UNIX_EPOCH);
    let mut at = written_at.unwrap_or_default().as_millis() as i64;
    let all_terms = past
        .rolled_back
        .iter()
        .map(|each| &each.terms)
        .chain([&past.terms]);
    let secrets = Secrets::from_iter(all_terms.flat_map(|terms| terms.secrets.clone()));
    let spec = |sha256, old: TermsWithSecrets| Spec {
        sha256,
        terms: old.terms.without_secrets(&secrets, own),
    };
    let mut stored = Stored::default();
    let mut add = |spec: &Spec, kind, why: &str| {
        let mark = Mark {
            at,
            who: "the first release".into(),
            why: secrets.hide(why).into(),
            ..Mark::default()
        };
        at += 1;
        stored.history.set(&spec.id(), spec, kind, mark);
        stored.own.insert(spec.digest());
    };
    let good = spec(sha256, past.terms);
    add(&good, MarkKind::Proposed, "it was the last good version");
    add(&good, MarkKind::Worked, "");
    if past.passed {
        add(&good, MarkKind::Good, "it passed probation");
    }
    for each in past.rolled_back {
        // One that differs from the good version only in a secret is now the same version.
        let refused = spec(each.sha256, each.terms);
        if refused != good {
            let kind = match each.reason.ends_with("commanded it") {
                true => MarkKind::RolledBack,
                false => MarkKind::Refused,
            };
            add(&refused, MarkKind::Proposed, "");
            add(&refused, kind, &each.reason);
        }
    }
    Ok((stored, wasm))
}

fn remove(path: &Path) {
    if let Err(error) = std::fs::remove_file(path) {
        warn!(path = %path.display(), %error, "a file that holds secrets cannot be removed");
    }
}

/// For the subscriptions and clusters that the config no longer has, and for drafts that a crash has left.
pub fn migrate_all(handlers: &Path) {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    for path in entries(handlers)
        .flat_map(|cluster| entries(&cluster.path()))
        .map(|file| file.path())
    {
        let mut start = [0; START.len()];
        let read = std::fs::File::open(&path).and_then(|mut file| file.read_exact(&mut start));
        if read.is_err() || start != START {
            continue;
        }
        if path
            .extension()
            .is_none_or(|extension| extension != EXTENSION)
        {
            remove(&path);
        } else if let Err(error) = (Store { path: path.clone() }).read(None) {
            warn!(path = %path.display(), %error, "the stored last good version cannot be used");
        }
    }
}
