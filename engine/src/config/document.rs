//! TOML files as one tree, expanded, in which every value knows where it was written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use wasmill_json::Number;

use super::expand::{expand, has_expansion};
use super::problem::{Origin, Problem};
use super::references::pointer;
use super::secrets::{Secrets, is_secret_name};
use super::source::{Source, read_text};
use super::values::one_or_many;

#[derive(Clone)]
pub enum Value {
    String(String),
    Integer(i64),
    /// With its digits, of which a double may not hold all.
    Float(f64, String),
    Boolean(bool),
    Array(Vec<Node>),
    Table(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub origin: Origin,
    secrets: Vec<String>,
    /// Some of its text came from a variable or a file.
    is_expanded: bool,
}

/// Reads the main file, and adds the subscriptions of the files that it includes.
/// Each file is added to `sources` before it is read.
pub fn load(path: &Path, sources: &mut Vec<Source>) -> Result<Node, Problem> {
    sources.push(Source::File(path.into()));
    let mut root = parse_file(path, sources)?;
    for included in includes(&root, path, sources)? {
        for (key, node) in parse_file(&included, sources)?.entries() {
            if key != "subscriptions" || !matches!(node.value, Value::Table(_)) {
                let problem = node
                    .origin
                    .key_only()
                    .problem("an included file may hold only subscriptions");
                return Err(problem.help(format!(
                    "put keys under [subscriptions.NAME], or move this one to {}",
                    path.display()
                )));
            }
            root.add_subscriptions(node)?;
        }
    }
    Ok(root)
}

fn includes(root: &Node, main: &Path, sources: &mut Vec<Source>) -> Result<Vec<PathBuf>, Problem> {
    let Some(list) = root.get("include") else {
        return Ok(Vec::new());
    };
    let mut seen = vec![main.canonicalize().ok()];
    let mut paths = Vec::new();
    for pattern in one_or_many::<_, String>(list)? {
        let source = if pattern.contains(['*', '?', '[']) {
            Source::Pattern(list.origin.resolve(""), pattern)
        } else {
            Source::File(list.origin.resolve(pattern))
        };
        sources.push(source.clone());
        let files = source
            .files()
            .map_err(|error| list.origin.problem(error.to_string()))?;
        for path in files {
            let real = path.canonicalize().ok();
            if real.is_none() || !seen.contains(&real) {
                seen.push(real);
                paths.push(path);
            }
        }
    }
    Ok(paths)
}

fn parse_file(path: &Path, sources: &mut Vec<Source>) -> Result<Node, Problem> {
    let file = Origin::file(path);
    let text = read_text(path)
        .map_err(|error| file.problem(format!("cannot read the config: {error}")))?;
    let mut reader = Reader {
        text: &text,
        line_ends: text.match_indices('\n').map(|(at, _)| at).collect(),
        sources,
    };
    // The parser's own rendering quotes the line, which may hold a password.
    let table = DeTable::parse(&text).map_err(|error| {
        let line = error.span().map_or(0, |span| reader.line(span.start));
        Origin {
            line,
            ..file.clone()
        }
        .problem(format!("not valid TOML: {}", error.message()))
    })?;
    Ok(Node {
        value: reader.table(table.get_ref(), &file, false)?,
        origin: file,
        secrets: Vec::new(),
        is_expanded: false,
    })
}

struct Reader<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
    sources: &'a mut Vec<Source>,
}

impl Reader<'_> {
    fn line(&self, at: usize) -> usize {
        self.line_ends.partition_point(|&end| end < at) + 1
    }

    fn table(
        &mut self,
        table: &DeTable<'_>,
        parent: &Origin,
        private: bool,
    ) -> Result<Value, Problem> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entry = |(key, value): (&Spanned<toml::de::DeString<'_>>, _)| {
            let name = key.get_ref().to_string();
            let written = &self.text[key.span()];
            let path = if parent.key.is_empty() {
                written.to_owned()
            } else {
                format!("{}.{written}", parent.key)
            };
            let names_subscription = parent.key == "subscriptions";
            let free_form = matches!(name.as_str(), "settings" | "kafka" | "properties")
                && !parent.key.is_empty();
            let secret = is_secret_name(&name) && !names_subscription;
            // A secret is easily written in place of the table that should hold it.
            let holds_secrets = free_form || matches!(name.as_str(), "sign" | "oauth2" | "headers");
            let private = private || secret || (holds_secrets && !names_subscription);
            let origin = Origin {
                line: self.line(key.span().start),
                key: path,
                ..parent.key_only()
            };
            let mut node = self.node(value, origin, private)?;
            if secret {
                let texts = node.gather(&|node| {
                    Vec::from_iter(
                        node.scalar()
                            .filter(|_| !matches!(node.value, Value::Boolean(_))),
                    )
                });
                node.secrets.extend(texts);
            }
            Ok((name, node))
        };
        entries
            .into_iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Value::Table)
    }

    fn node(
        &mut self,
        value: &Spanned<DeValue<'_>>,
        mut origin: Origin,
        private: bool,
    ) -> Result<Node, Problem> {
        let written = self.text.get(value.span()).unwrap_or_default();
        let is_table = matches!(value.get_ref(), DeValue::Table(_));
        let plain = !written.contains(['\n', '=', '@']) && written.len() <= 200;
        origin.excerpt = (!private && !is_table && plain).then(|| written.to_owned());
        let out_of_range = || {
            let problem = origin.problem("this number is too large");
            problem.help("TOML's integers have 64 bits; in `settings`, put a longer one in quotes")
        };
        let mut secrets = Vec::new();
        let is_expanded = value.get_ref().as_str().is_some_and(has_expansion);
        let value = match value.get_ref() {
            // Which keys exist is not known yet, so this one might be a misspelt secret.
            DeValue::String(text) => Value::String(expand(
                text,
                &origin.key_only(),
                &mut secrets,
                self.sources,
            )?),
            DeValue::Integer(n) => Value::Integer(
                i64::from_str_radix(n.as_str(), n.radix()).map_err(|_| out_of_range())?,
            ),
            DeValue::Float(n) => Value::Float(
                n.as_str().parse().map_err(|_| out_of_range())?,
                n.as_str().trim_start_matches('+').into(),
            ),
            DeValue::Boolean(flag) => Value::Boolean(*flag),
            DeValue::Datetime(time) => Value::String(time.to_string()),
            DeValue::Table(table) => self.table(table, &origin, private)?,
            DeValue::Array(items) => {
                let item = |item: &Spanned<_>| {
                    self.node(
                        item,
                        Origin {
                            line: self.line(item.span().start),
                            ..origin.clone()
                        },
                        private,
                    )
                };
                Value::Array(items.iter().map(item).collect::<Result<_, _>>()?)
            }
        };
        Ok(Node {
            value,
            origin,
            secrets,
            is_expanded,
        })
    }
}

impl Node {
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let entries = if let Value::Table(entries) = &self.value {
            entries.as_slice()
        } else {
            &[]
        };
        entries.iter().map(|(key, node)| (key.as_str(), node))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()
            .find(|(name, _)| *name == key)
            .map(|(_, node)| node)
    }

    /// The node at `path`, or the nearest table above it that exists.
    pub fn at(&self, path: &[&str]) -> &Node {
        path.split_first()
            .and_then(|(key, rest)| Some(self.get(key)?.at(rest)))
            .unwrap_or(self)
    }

    pub fn missing(&self, key: &str, example: &str) -> Problem {
        self.origin
            .problem(format!("`{key}` is missing"))
            .help(format!("add a line such as {example}"))
    }

    /// The value as text, unless it is a list or a table.
    pub fn scalar(&self) -> Option<String> {
        match &self.value {
            Value::String(text) => Some(text.clone()),
            Value::Integer(n) => Some(n.to_string()),
            Value::Float(n, _) => Some(n.to_string()),
            Value::Boolean(flag) => Some(flag.to_string()),
            Value::Array(_) | Value::Table(_) => None,
        }
    }

    /// This node, with what it leaves unsaid taken from `defaults`. Tables merge; lists do not.
    pub fn over(&self, defaults: Option<&Node>) -> Node {
        let (Value::Table(own), Some(defaults)) = (&self.value, defaults) else {
            return self.clone();
        };
        let merged = own
            .iter()
            .map(|(key, node)| (key.clone(), node.over(defaults.get(key))));
        let inherited = defaults
            .entries()
            .filter(|(key, _)| self.get(key).is_none());
        let entries = merged.chain(inherited.map(|(key, node)| (key.to_owned(), node.clone())));
        Node {
            value: Value::Table(entries.collect()),
            origin: self.origin.clone(),
            secrets: Vec::new(),
            is_expanded: false,
        }
    }

    pub fn without(mut self, keys: &[&str]) -> Self {
        if let Value::Table(entries) = &mut self.value {
            entries.retain(|(key, _)| !keys.contains(&key.as_str()));
        }
        self
    }

    /// Compact, with keys in order. Nodes compare hashes of this, so its spelling must not change.
    pub fn to_json(&self) -> Result<String, Problem> {
        Ok(match &self.value {
            Value::String(text) => json!(text).to_string(),
            Value::Integer(n) => n.to_string(),
            Value::Float(n, digits) if n.is_finite() => {
                let shortest = json!(n).to_string();
                let is_exact = Number::parse(&shortest) == Number::parse(digits);
                if is_exact { shortest } else { digits.clone() }
            }
            Value::Float(..) => {
                return Err(self
                    .origin
                    .problem("settings are JSON, which has no `inf` or `nan`"));
            }
            Value::Boolean(flag) => flag.to_string(),
            Value::Array(items) => {
                let items: Result<Vec<_>, _> = items.iter().map(Node::to_json).collect();
                format!("[{}]", items?.join(","))
            }
            Value::Table(_) => Self::table_to_json(self.entries())?,
        })
    }

    pub fn table_to_json<'a>(
        entries: impl Iterator<Item = (&'a str, &'a Node)>,
    ) -> Result<String, Problem> {
        let mut members = Vec::new();
        for (key, node) in BTreeMap::from_iter(entries) {
            members.push(format!("{}:{}", json!(key), node.to_json()?));
        }
        Ok(format!("{{{}}}", members.join(",")))
    }

    pub fn secrets(&self) -> Secrets {
        self.secret_values().into_iter().collect()
    }

    pub fn secret_values(&self) -> Vec<String> {
        self.gather(&|node| node.secrets.clone())
    }

    /// The JSON pointers of the values that hold a `${...}`, if this node's is `own`.
    pub fn expansions(&self, own: &str) -> BTreeSet<String> {
        let items = self.items().iter().enumerate();
        let items = items.map(|(index, item)| (pointer(own, &index.to_string()), item));
        let members = self.entries().map(|(key, node)| (pointer(own, key), node));
        let below = items
            .chain(members)
            .flat_map(|(pointer, node)| node.expansions(&pointer));
        below.chain(self.is_expanded.then(|| own.into())).collect()
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Array(items) => items,
            _ => &[],
        }
    }

    /// What `pick` finds in this node and in all below it.
    fn gather(&self, pick: &dyn Fn(&Node) -> Vec<String>) -> Vec<String> {
        let children = self
            .items()
            .iter()
            .chain(self.entries().map(|(_, node)| node));
        children
            .flat_map(|child| child.gather(pick))
            .chain(pick(self))
            .collect()
    }

    fn add_subscriptions(&mut self, more: &Node) -> Result<(), Problem> {
        let Value::Table(root) = &mut self.value else {
            return Ok(());
        };
        let Some((_, known)) = root.iter_mut().find(|(key, _)| key == "subscriptions") else {
            root.push(("subscriptions".into(), more.clone()));
            return Ok(());
        };
        for (name, node) in more.entries() {
            if let Some(Node { origin, .. }) = known.get(name) {
                let help = format!(
                    "rename it, or remove the one at {}:{}",
                    origin.file.display(),
                    origin.line
                );
                return Err(node
                    .origin
                    .problem("this subscription is defined twice")
                    .help(help));
            }
            if let Value::Table(entries) = &mut known.value {
                entries.push((name.to_owned(), node.clone()));
            }
        }
        Ok(())
    }
}

/// Fails at `path` under `table` unless `ok`.
pub(super) fn require(
    table: &Node,
    path: &str,
    ok: bool,
    message: &str,
    help: &str,
) -> Result<(), Problem> {
    if ok {
        return Ok(());
    }
    Err(table
        .at(&path.split('.').collect::<Vec<_>>())
        .origin
        .problem(message)
        .help(help))
}
