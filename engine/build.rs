//! Embeds the SDKs and the project templates, so that `new` and `build` need no checkout and no
//! registry, and the web console.
//!
//! `sdk` here is made of links, so that the crate's package has the files. Cargo would leave out a
//! folder that holds a `Cargo.toml`, so those end in `.in`.

use std::fmt::Write;
use std::path::Path;

/// What tools leave beside the sources, and the SDKs' own tests.
const LEFT_OUT: &[&str] = &[
    "node_modules",
    "__pycache__",
    "target",
    "build",
    "dist",
    "test",
    "tests",
    "package-lock.json",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (folder, name) in [("sdk", "sdk.rs"), ("console", "console.rs")] {
        let root = Path::new(folder);
        println!("cargo::rerun-if-changed={folder}");
        let mut list = String::new();
        add(root, root, &mut list)?;
        std::fs::write(
            Path::new(&std::env::var("OUT_DIR")?).join(name),
            format!("&[{list}]"),
        )?;
    }
    Ok(())
}

fn add(root: &Path, folder: &Path, list: &mut String) -> Result<(), Box<dyn std::error::Error>> {
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let (name, path) = (
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        );
        if name.starts_with('.') || name.ends_with(".egg-info") || LEFT_OUT.contains(&name.as_str())
        {
            continue;
        } else if path.is_dir() {
            add(root, &path, list)?;
        } else {
            let known_as = path.with_file_name(name.trim_end_matches(".in"));
            // Not an absolute path, since checkouts that share a target folder share this list.
            writeln!(
                list,
                r#"({:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#,
                known_as.strip_prefix(root)?
            )?;
        }
    }
    Ok(())
}
