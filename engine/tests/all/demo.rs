use std::path::Path;

use sha2::{Digest, Sha256};

use crate::project::Project;

#[test]
fn the_demo_handles_orders_dead_letters_the_poisonous_ones_and_refuses_a_costly_canary() {
    let outcome = Project::new().run(&["demo", "--duration", "15s"]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(
        outcome.stdout.contains("in memory") && outcome.stdout.contains("http://127.0.0.1:"),
        "{}",
        outcome.stdout
    );
    assert!(
        outcome
            .stdout
            .contains("times the old version's fuel for each byte"),
        "{}",
        outcome.stdout
    );
    let summary = outcome
        .stdout
        .lines()
        .find(|line| line.starts_with("orders: "))
        .unwrap();
    assert!(
        !summary.contains(" 0 done") && !summary.contains(" 0 dead-lettered"),
        "{summary}"
    );
}

#[test]
fn the_embedded_handlers_are_built_from_the_present_sources() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut files = Vec::new();
    for folder in ["engine/embedded", "engine/json/src", "plugins", "sdk/rust"] {
        for extension in ["rs", "toml", "wit", "wasm"] {
            let pattern = format!(
                "{}/{folder}/**/*.{extension}",
                glob::Pattern::escape(root.to_str().unwrap())
            );
            let relative = |path: std::path::PathBuf| {
                path.strip_prefix(root)
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .to_owned()
            };
            files.extend(
                glob::glob(&pattern)
                    .unwrap()
                    .map(Result::unwrap)
                    .map(relative),
            );
        }
    }
    files.sort();
    let line = |file: &String| {
        format!(
            "{:x}  {file}\n",
            Sha256::digest(std::fs::read(root.join(file)).unwrap())
        )
    };
    let recorded = include_str!("../../embedded/sources.sha256");
    assert!(
        files.iter().map(line).collect::<String>() == recorded,
        "the embedded handlers are stale: run plugins/embed"
    );
}
