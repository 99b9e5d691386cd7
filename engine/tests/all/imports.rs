//! Imports point one way: the modules of a folder never need each other in a circle. Its `mod.rs` stands for the whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::UseTree;
use syn::visit::{self, Visit};

/// From the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    /// What each name that a `use` brings in stands for, as written.
    imports: BTreeMap<String, Name>,
    /// Those, and all other paths in its code.
    paths: Vec<Name>,
}

impl Module {
    fn add_use(&mut self, mut path: Name, tree: &UseTree) {
        let (last, known_as) = match tree {
            UseTree::Path(inner) => {
                path.push(inner.ident.to_string());
                return self.add_use(path, &inner.tree);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|each| self.add_use(path.clone(), each));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        path.push(last.to_string());
        self.imports.insert(known_as.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    /// One with a body holds tests or constants.
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if item.content.is_none() && item.ident != "tests" {
            self.children.insert(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Name::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(
            path.segments
                .iter()
                .map(|each| each.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(&mut self, root: &Path, name: Name) {
        let stem = root.join(name.join("/"));
        let files = [
            stem.join("lib.rs"),
            stem.join("mod.rs"),
            stem.with_extension("rs"),
        ];
        let text = files
            .iter()
            .find_map(|file| std::fs::read_to_string(file).ok());
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text.unwrap()).unwrap());
        for child in &module.children {
            self.read(root, [&name[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` names, as seen from `from`.
    fn resolve(&self, from: &Name, path: &[String]) -> Name {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let module = &self.0[&at];
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                child if module.children.contains(child) => at.push(child.into()),
                name => match module
                    .imports
                    .get(name)
                    .filter(|to| index > 0 && to.len() > 1)
                {
                    Some(reexported) => return self.resolve(&at, reexported),
                    None => break,
                },
            }
        }
        at
    }

    /// From a module to the siblings that it needs, itself or through its children.
    fn needs(&self) -> BTreeMap<Name, BTreeSet<Name>> {
        let mut needs = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, module) in &self.0 {
            for to in module.paths.iter().map(|path| self.resolve(from, path)) {
                if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    needs
                        .entry(from[..=fork].to_vec())
                        .or_default()
                        .insert(to[..=fork].to_vec());
                }
            }
        }
        needs
    }
}

/// What is left once every module that needs nothing more, or that nothing needs, has been taken away.
fn circles(mut needs: BTreeMap<Name, BTreeSet<Name>>) -> BTreeMap<Name, BTreeSet<Name>> {
    loop {
        let before = needs.clone();
        needs
            .values_mut()
            .for_each(|each| each.retain(|to| before.contains_key(to)));
        needs.retain(|from, to| !to.is_empty() && before.values().any(|each| each.contains(from)));
        if needs == before {
            return needs;
        }
    }
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    let mut found = Vec::new();
    for root in ["src", "core/src", "codec/src", "json/src"] {
        let mut modules = Crate(BTreeMap::new());
        modules.read(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join(root),
            Name::new(),
        );
        let needs = modules.needs();
        assert!(!needs.is_empty(), "no import was seen in {root}");
        for (from, to) in circles(needs) {
            let to = Vec::from_iter(to.iter().map(|name| name.join("/")));
            found.push(format!("{root}/{} needs {}", from.join("/"), to.join(", ")));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
