//! Which fields of a decoded value a version has to be shown.
//!
//! `builtin:filter` and `builtin:redact` read and change only what their paths lead to, and make at most
//! one output of a message. So the rest need not be decoded for them, and often not at all.

use serde::Deserialize;
use wasmill_codec::Projection;
use wasmill_json::Path;

use crate::config::builtin;

/// The settings of `filter` and `redact` that hold paths.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    filters: Vec<Filter>,
    mask: Vec<String>,
    hash: Vec<String>,
    drop: Vec<String>,
}

#[derive(Deserialize)]
struct Filter {
    path: Option<String>,
}

/// It goes by the code itself, since a deploy can put any in the place of the configured handler.
pub(super) fn of(wasm: &[u8], settings: &str) -> Projection {
    let is_known = [builtin::FILTER, builtin::REDACT]
        .map(builtin::code)
        .contains(&Some(wasm));
    let own = is_known.then(|| of_paths(settings)).flatten();
    own.unwrap_or(Projection::All)
}

/// `None` for settings that the handler will refuse, and for a path in the looser spelling that `redact` also takes.
fn of_paths(settings: &str) -> Option<Projection> {
    let Settings {
        filters,
        mask,
        hash,
        drop,
    } = serde_json::from_str(settings).ok()?;
    let filtered = filters.into_iter().flat_map(|filter| filter.path);
    let mut projection = Projection::NOTHING;
    for path in filtered.chain(mask).chain(hash).chain(drop) {
        projection.add(&path.parse::<Path>().ok()?.leading_names());
    }
    Some(projection)
}

#[test]
fn a_filter_is_shown_all_that_its_paths_can_reach() {
    let filter = builtin::code(builtin::FILTER).unwrap();
    let shown = |wasm, paths: &[&str]| {
        let filters = Vec::from_iter(paths.iter().map(|path| serde_json::json!({ "path": path })));
        of(wasm, &serde_json::json!({ "filters": filters }).to_string())
    };
    let only = |name: &str, part| Projection::Fields(vec![(name.into(), part)]);
    let all = || Projection::All;
    for (paths, expected) in [
        (&[][..], Projection::NOTHING),
        (&["a.b", "$['a'].b.c"], only("a", only("b", all()))),
        (&["a.b", "a[*].c"], only("a", all())),
        (&["a..b"], only("a", all())),
        (&["a", "..b"], all()),
        (&["['a','b']"], all()),
        (&["a[?@.b == $.c]"], all()),
    ] {
        assert_eq!(shown(filter, paths), expected, "{paths:?}");
    }
    assert_eq!(shown(builtin::code(builtin::ROUTE).unwrap(), &["a"]), all());
}
