//! What `check --acls` prints. The fault harness runs a node under such rights.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::project::{KAFKA, Project};

const SUBSCRIPTION: &str = r#"
[subscriptions.s]
topics = ["orders", '^shop\.eu-?.*']
handler = "not-built-yet.wasm"
group = "it's $(ours)"
output = "clean.{topic}.v1"
allow.topics = ["audit-*-log"]
"#;

/// Runs the script, with a `kafka-acls.sh` that prints its arguments.
fn grants(config: &str) -> Vec<String> {
    let project = Project::new();
    project
        .write("wasmill.toml", config)
        .write("kafka-acls.sh", "#!/bin/sh\nIFS='|'; echo \"$*\"");
    std::fs::set_permissions(
        project.path("kafka-acls.sh"),
        PermissionsExt::from_mode(0o700),
    )
    .unwrap();
    project.write("script", project.run(&["check", "--acls"]).stdout);
    let output = Command::new("/bin/sh")
        .arg(project.path("script"))
        .arg("WHO")
        .env("PATH", project.path(""))
        .output();
    let short = |line: &str| {
        let line = line.strip_prefix("WHO|--add|--").unwrap();
        line.replace("|--resource-pattern-type", "")
            .replace("|--operation", "")
    };
    String::from_utf8(output.unwrap().stdout)
        .unwrap()
        .lines()
        .map(short)
        .collect()
}

#[test]
fn patterns_and_templates_become_prefixes_and_names_stay_text() {
    assert_eq!(
        grants(&format!(
            "commanding.active = false\nworkload.active = false\n{KAFKA}{SUBSCRIPTION}"
        )),
        [
            "group|it's $(ours)|literal|Read",
            "topic|clean.orders.v1|literal|DescribeConfigs|Write",
            "topic|orders|literal|Read",
            "topic|audit-|prefixed|DescribeConfigs|Write",
            "topic|clean.shop.eu|prefixed|DescribeConfigs|Write",
            "topic|shop.eu|prefixed|Read",
        ]
    );
}

#[test]
fn control_and_dead_letters_add_their_own() {
    let grants = grants(&format!("{KAFKA}{SUBSCRIPTION}dead_letter = 'dead'"));
    for grant in [
        "group|wasmill.@leader|literal|Read",
        "group|it's $(ours).@redrive|literal|Read",
        "topic|dead|literal|DescribeConfigs|Read|Write",
        "topic|wasmill.commands|literal|Create|Read|Write",
    ] {
        assert!(
            grants.contains(&grant.into()),
            "{grant} is not in {grants:#?}"
        );
    }
}
