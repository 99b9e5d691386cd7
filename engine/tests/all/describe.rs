//! The JSON Schema and the reference that is made from it, completions, and man pages.

use std::path::Path;

use serde_json::Value;

use crate::project::Project;

fn schema() -> Value {
    serde_json::from_str(&Project::new().run(&["schema"]).stdout).unwrap()
}

/// Each dotted key of a table, with its schema.
fn keys(table: &Value, prefix: &str) -> Vec<(String, Value)> {
    let entries = table["properties"].as_object().unwrap().iter();
    let own = entries.filter(|(name, _)| !matches!(name.as_str(), "defaults" | "subscriptions"));
    let mut keys = Vec::from_iter(own.flat_map(|(name, key)| match key.get("properties") {
        Some(_) => keys(key, &format!("{prefix}{name}.")),
        None => vec![(format!("{prefix}{name}"), key.clone())],
    }));
    keys.sort_by_key(|(name, key)| {
        (
            !key["description"].to_string().contains("Required."),
            name.contains('.'),
        )
    });
    keys
}

fn reference(table: &Value) -> String {
    let row = |(name, key): (String, Value)| {
        let meaning = key["description"]
            .as_str()
            .unwrap_or_else(|| panic!("`{name}` has no comment"));
        let (meaning, default) = match (
            meaning.strip_suffix(" Required."),
            meaning.split_once(" Default: "),
        ) {
            (Some(meaning), _) => (meaning, "required".into()),
            (_, Some((meaning, default))) => (meaning, default.trim_end_matches('.').into()),
            _ if key["default"].is_null() || key["default"].is_array() => (meaning, "none".into()),
            _ => (meaning, format!("`{}`", key["default"])),
        };
        let choices = key["anyOf"][0]["enum"]
            .as_array()
            .map(|all| Vec::from_iter(all.iter().map(|one| format!("`{one}`"))));
        let choices = choices.map_or(String::new(), |choices| {
            format!(" Takes {}.", choices.join(", "))
        });
        format!("| `{name}` | {default} | {meaning}{choices} |\n")
    };
    format!(
        "| Key | Default | Meaning |\n|---|---|---|\n{}",
        String::from_iter(keys(table, "").into_iter().map(row))
    )
}

#[test]
fn the_reference_follows_the_config_types() {
    let (schema, path) = (
        schema(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/config.md"),
    );
    let page = std::fs::read_to_string(&path).unwrap();
    let mut wanted = page.clone();
    for (heading, table) in [
        ("## Node keys", &schema),
        ("## Subscription keys", &schema["properties"]["defaults"]),
    ] {
        let section = wanted.find(heading).unwrap();
        let start = section + wanted[section..].find("| Key |").unwrap();
        wanted.replace_range(
            start..=start + wanted[start..].find("\n\n").unwrap(),
            &reference(table),
        );
    }
    assert_current("docs/reference/config.md", &wanted);
}

/// `INSTA_UPDATE=always` writes it instead.
#[track_caller]
fn assert_current(path: &str, wanted: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return std::fs::write(file, wanted).unwrap();
    }
    let found = std::fs::read_to_string(file).unwrap();
    assert!(
        found == wanted,
        "{path} is stale: run INSTA_UPDATE=always cargo test"
    );
}

/// A section for this command, and for each below it.
fn help_sections(project: &Project, command: &[&str]) -> String {
    let help = project.run(&[command, &["-h"]].concat()).stdout;
    let is_shown = |line: &&str| {
        let shared = ["--config", "--log-format", "--log-level", "--help"];
        let flags = Vec::from_iter(line.split_whitespace().take(2));
        command.is_empty() || !shared.iter().any(|flag| flags.contains(flag))
    };
    let shown = Vec::from_iter(help.lines().filter(is_shown).map(str::trim_end)).join("\n");
    let shown = shown.trim_end_matches("Options:").trim_end();
    let title = [&["wasmill"], command].concat().join(" ");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let below = names
        .filter(|name| *name != "help")
        .map(|name| help_sections(project, &[command, &[name]].concat()));
    format!(
        "\n## {title}\n\n```text\n{shown}\n```\n{}",
        String::from_iter(below)
    )
}

#[test]
fn the_command_line_reference_follows_the_help() {
    let head = "# Command line\n\nThis page is generated from `--help`. Every command takes the options of the first section.\n";
    assert_current(
        "docs/reference/cli.md",
        &(head.to_owned() + &help_sections(&Project::new(), &[])),
    );
}

#[test]
fn the_openapi_file_follows_the_routes_and_their_types() {
    let wanted = Project::new().run(&["openapi"]).stdout;
    assert_current("docs/reference/openapi.json", &wanted);
}

#[test]
fn every_key_is_in_a_compatibility_fixture_and_each_of_those_loads() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/compat");
    let project = Project::new();
    let arguments = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -config /dev/null \
        -subj /CN=shop -addext extendedKeyUsage=clientAuth -keyout -";
    let openssl = std::process::Command::new("openssl")
        .args(arguments.split_whitespace())
        .output();
    project.write("client.pem", openssl.unwrap().stdout);
    let mut files = Vec::new();
    for release in folder
        .read_dir()
        .unwrap()
        .filter_map(|entry| entry.unwrap().file_name().to_str()?.parse::<u32>().ok())
        .map(|number| folder.join(number.to_string()))
    {
        let config = release.join("wasmill.toml");
        let outcome = project.run(&["check", "-c", config.to_str().unwrap()]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        files.push(toml::from_str::<Value>(&std::fs::read_to_string(config).unwrap()).unwrap());
    }
    let schema = schema();
    for (name, _) in [
        keys(&schema, ""),
        keys(&schema["properties"]["defaults"], "subscriptions.orders."),
    ]
    .concat()
    {
        let pointer = format!("/{}", name.replace('.', "/"));
        assert!(
            files.iter().any(|file| file.pointer(&pointer).is_some()),
            "no fixture has `{name}`"
        );
    }
}

#[test]
fn completions_and_man_pages_know_the_commands_and_their_flags() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            project
                .run(&["completions", shell])
                .stdout
                .contains("until-end"),
            "{shell}"
        );
    }
    assert_eq!(project.run(&["man", "pages"]).code, 0);
    let page = |name| std::fs::read_to_string(project.path("pages").join(name)).unwrap();
    assert!(
        page("wasmill.1").contains(r"wasmill\-run(1)")
            && page("wasmill-run.1").contains(r"until\-end")
    );
}
