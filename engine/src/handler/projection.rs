//! Which fields of a value a version has to be shown.
//!
//! The built-in `filter`, `route` and `redact` read and change only what their paths lead to. So the rest
//! need not be decoded for them, or copied into their instances.

use serde::Deserialize;
use wasmill_codec::Projection;
use wasmill_json::Path;

use crate::config::builtin;

/// Those of their settings that hold paths.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    filters: Vec<Filter>,
    routes: Vec<Route>,
    mask: Vec<String>,
    hash: Vec<String>,
    drop: Vec<String>,
}

#[derive(Deserialize)]
struct Filter {
    path: Option<String>,
}

#[derive(Deserialize)]
struct Route {
    topic: String,
    #[serde(default)]
    filters: Vec<Filter>,
}

impl Settings {
    /// It goes by the code itself, since a deploy can put any in the place of the configured handler.
    fn of(builtins: [&str; 2], wasm: &[u8], settings: &str) -> Option<Self> {
        let is_known = builtins.map(builtin::code).contains(&Some(wasm));
        is_known.then(|| serde_json::from_str(settings).ok())?
    }

    /// `None` for a path that the handler will refuse, or in the looser spelling that `redact` also takes.
    fn projection(&self) -> Option<Projection> {
        let routes = self.routes.iter();
        let filters = routes.clone().flat_map(|route| &route.filters);
        let filtered = filters.chain(&self.filters).flat_map(|filter| &filter.path);
        let listed = filtered
            .chain(&self.mask)
            .chain(&self.hash)
            .chain(&self.drop);
        let mut projection = Projection::NOTHING;
        for path in listed
            .map(String::as_str)
            .chain(routes.flat_map(Route::path))
        {
            projection.add(&path.parse::<Path>().ok()?.leading_names());
        }
        Some(projection)
    }
}

impl Route {
    /// The `{path}` in its topic.
    fn path(&self) -> Option<&str> {
        let (_, rest) = self.topic.split_once('{')?;
        rest.rsplit_once('}').map(|(path, _)| path)
    }
}

/// Of a decoded value. Its other fields can be put back only where a message has at most one output.
pub(super) fn of(wasm: &[u8], settings: &str) -> Projection {
    let settings = Settings::of([builtin::FILTER, builtin::REDACT], wasm, settings);
    let own = settings.and_then(|settings| settings.projection());
    own.unwrap_or(Projection::All)
}

/// A version that chooses where a JSON value goes, and never changes it.
#[derive(Debug, PartialEq)]
pub struct Selector {
    /// The members of the value that it reads.
    pub names: Vec<String>,
    pub max_outputs: usize,
}

impl Selector {
    /// `None` also if it reads all members, or does not look at the value.
    pub(super) fn of(wasm: &[u8], settings: &str) -> Option<Self> {
        let settings = Settings::of([builtin::FILTER, builtin::ROUTE], wasm, settings)?;
        match settings.projection()? {
            Projection::Fields(fields) if !fields.is_empty() => Some(Self {
                names: fields.into_iter().map(|(name, _)| name).collect(),
                max_outputs: settings.routes.len().max(1),
            }),
            _ => None,
        }
    }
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

#[test]
fn a_route_is_shown_what_its_filters_and_its_topics_name() {
    let selector = |handler, settings| Selector::of(builtin::code(handler).unwrap(), settings);
    let routes = r#"{"routes":[{"topic":"t","filters":[{"path":"a.b"}]},{"topic":"t.{c[0]}.x"}]}"#;
    let expected = Selector {
        names: vec!["a".into(), "c".into()],
        max_outputs: 2,
    };
    assert_eq!(selector(builtin::ROUTE, routes), Some(expected));
    for (handler, settings) in [
        (builtin::ROUTE, r#"{"routes":[{"topic":"{..c}"}]}"#),
        (builtin::FILTER, r#"{"filters":[{"header":"h"}]}"#),
        (builtin::REDACT, r#"{"mask":["a"]}"#),
    ] {
        assert_eq!(selector(handler, settings), None, "{settings}");
    }
}
