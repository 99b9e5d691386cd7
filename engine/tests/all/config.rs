use crate::project::{KAFKA, Project, SETTINGS, SUBSCRIPTION, with};

/// Each is added to a valid config, whose last table is the subscription. The snapshot shows what
/// `check` says. `hunter2` stands for a secret: `Project::run` fails if it is ever printed.
const MISTAKES: &[&str] = &[
    "dead_leter = \"dead\"",
    "[admin]\ntokn = \"hunter2\"",
    "[admin]\ntoken = \"hunter2",
    "[admin]\ntoken = [\"hunter2\"]",
    "[admin]\nlisten = \"0.0.0.0:8640\"",
    "[nodes]",
    "[node]\nworkers = 0",
    "[node]\nworkers = \"${API_TOKEN}\"",
    "[node]\nbuffer = 256",
    "[defaults]\nretry = { attemps = 3 }",
    "limits.timeout = 30",
    "limits.timeout = \"5M\"",
    "limits = [1]",
    "retry.attempts = 0",
    "retry.backoff = \"1m\"",
    "adaptive_iterator.active = \"yes\"",
    "adaptive_iterator.safety_margin = 100",
    "on_failure = \"dead_letter\"",
    "on_failure = \"dead-letter\"",
    "start_from = 2026-01-31T10:00:00",
    "output = \"${MISSING}\"",
    "output = \"${oops\"",
    "output = \"{topik}-clean\"",
    "dead_letter = \"{subscription}\"",
    "rate_limit = 400",
    "allow.http = [\"api.example.com\"]",
    "allow.http = [\"https://api.example.com/v1\"]",
    "allow.http = [\"https://ada:hunter2@api.example.com\"]",
    "batch = {}",
    "batch.max_wait = \"2m\"",
    "batch.max_bytes = \"1GiB\"",
    "delay = \"1h\"\nmax_age = \"1m\"",
    "retry.ttl_from = \"timestamp\"",
    "allow.http = [\"https://*\"]",
    "allow.networks = [\"10.0.0.0/8\"]",
    "allow.http = [\"https://*.example.com\"]\n[http]\nproxy = \"http://ada:hunter2@proxy:3128\"",
    "http.proxy = \"socks5://ada:hunter2@proxy\"",
    "http.sign = \"whsec_hunter2\"",
    "http.oauth2 = \"hunter2\"",
    "http.sign.secret = \"whsec_hunter2\"",
    "http.tls = { certificate = \"wasmill.toml\", key = \"wasmill.toml\" }",
    "http.oauth2 = { token_url = \"hunter2\", client_id = \"a\", client_secret = \"hunter2\" }",
    "http.oauth2 = { client_id = \"a\", client_secret = \"hunter2\" }",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:http-push\"\nsettings.url = \"https://{tenant}.example.com/hunter2\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:http-push\"\nsettings.url = \"https://{tenant}.example.com\"\nallow.http = \"https://*.example.org\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:http-push\"\nsettings.url = \"https://example.com/hunter2/{tenant\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:http-push\"\nsettings = { url = \"https://example.com\", batch_format = \"ndjson\" }",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:http-push\"\nbatch = {}\nsettings = { url = \"https://example.com\", forward_headers = [\"a\"] }",
    "[http]\nca_file = \"wasmill.toml\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"builtin:push\"",
    "kafka.\"enable.auto.commit\" = true",
    "[kafka.properties]\n\"topic.acks\" = 1",
    "[kafka.properties]\n\"sasl.pasword\" = \"hunter2\"",
    "[kafka.properties]\n\"security.protocol\" = \"hunter2\"",
    "[kafka.properties]\n\"session.timeout.ms\" = 400000",
    "[kafka.properties]\n\"group.protocol\" = \"consumer\"\n\"heartbeat.interval.ms\" = 100",
    "[subscriptions.more]\ntopics = [\"a\"]",
    "[subscriptions.more]\ntopics = [\"a*\"]\nhandler = \"orders.wasm\"",
    "[subscriptions.more]\ntopics = [\"^(?i)a\"]\nhandler = \"orders.wasm\"",
    "[subscriptions.more]\ntopics = [\"^a.*\"]\nhandler = \"orders.wasm\"\ndead_letter = \"{topic}-dead\"",
    "[subscriptions.more]\ntopics = \"^a\"\nhandler = \"orders.wasm\"\noutput = \"{topic}\"",
    "[subscriptions.more]\ntopics = \"^a\"\nhandler = \"orders.wasm\"\nallow.topics = \"a-*\"",
    "[subscriptions.more]\ntopics = \"^a\"\nhandler = \"builtin:route\"\nallow.topics = \"*\"\nsettings.routes = [{ topic = \"a-{land}\" }]",
    "output = \"a-back\"\n[subscriptions.more]\ntopics = \"^a\"\nhandler = \"orders.wasm\"\noutput = \"orders\"",
    "dead_letter = \"a-dead\"\n[subscriptions.more]\ntopics = \"^a\"\nhandler = \"orders.wasm\"\noutput = \"orders\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"orders.wasm\"\nsettings.id = 89490200001234567890",
    "[subscriptions.more]\ntopics = [\"a\"]\nhandler = \"missing.wasm\"",
    "[subscriptions.more]\ntopics = [\"a\"]\nhandler = \"orders.wasm\"\ngroup = \"wasmill.orders\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"orders.wasm\"\nsettings.max_total = \"${API_TOKEN}\"",
    "[subscriptions.\"a b\"]\ntopics = [\"a\"]\nhandler = \"orders.wasm\"",
    "rollout.canary = 10",
    "rollout.canary = \"100%\"",
    "rollout.for = \"5m\"",
    "rollout.canary = \"10%\"\nprobation = 0",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"cluster:a b\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"cluster:a\"\n[commanding]\nactive = false\n[workload]\nactive = false",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"oci://shop/pricing\"",
    "[subscriptions.more]\ntopics = \"a\"\nhandler = \"oci://ada:hunter2@localhost/pricing\"",
    "[oci.registries.\"ghcr.io\"]\npassword = \"hunter2\"",
    "decode.value = \"registry\"",
    "decode.value = \"avro\"",
    "decode.value = \"missing.avsc\"",
    "decode = \"registry\"",
    "encode.value = { register = true }\n[schema_registry]\nurl = \"http://localhost:8081\"",
    "encode.value = { schema = \"input\" }\n[schema_registry]\nurl = \"http://localhost:8081\"",
    "encode.value = { strategy = \"record\" }\n[schema_registry]\nurl = \"http://localhost:8081\"",
    "encode.value = { version = 0 }\n[schema_registry]\nurl = \"http://localhost:8081\"",
    "encode.value = { subjet = \"a\" }\n[schema_registry]\nurl = \"http://localhost:8081\"",
    "[schema_registry]\nurl = \"https://ada:hunter2@registry\"",
    "[schema_registry]\npassword = \"hunter2\"",
    "[schema_registry]\nurl = \"https://registry\"\npassword = \"hunter2\"",
    "steps = [{ handler = \"builtin:filter\" }]",
    "[subscriptions.more]\ntopics = \"a\"\nsteps = []",
    "[subscriptions.more]\ntopics = \"a\"\nsteps = [{ settings.token = \"hunter2\" }]",
    "[subscriptions.more]\ntopics = \"a\"\nsteps = [{ handler = \"orders.wasm\", output = \"b\" }]",
    "[subscriptions.more]\ntopics = \"a\"\nsteps = [{ handler = \"orders.wasm\", name = \"decode\" }]",
    "[subscriptions.more]\ntopics = \"a\"\nsteps = [{ handler = \"orders.wasm\", batched = true }]",
    "[subscriptions.more]\ntopics = \"a\"\n[[subscriptions.more.steps]]\nhandler = \"orders.wasm\"\nlimits.memory = \"1KiB\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"\n\"sasl.mechanisms\" = \"GSSAPI\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"\n\"sasl.mechanism\" = \"AWS_MSK_IAM\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"\n\"sasl.mechanism\" = \"OAUTHBEARER\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"\n\"sasl.mechanism\" = \"PLAIN\"\n\"sasl.password\" = \"hunter2\"",
    "[kafka.properties]\n\"security.protocol\" = \"SASL_SSL\"\n\"sasl.mechanism\" = \"OAUTHBEARER\"\n\"sasl.oauthbearer.method\" = \"oidc\"",
    "[kafka.aws_msk_iam]\nregion = \"Ireland\"",
    "[kafka.aws_msk_iam]\nregion = \"eu-west-1\"\n[kafka.properties]\n\"sasl.mechanism\" = \"PLAIN\"",
    "output_kafka = { brokers = \"other\", oauth_token_file = \"missing\" }",
    "output_kafka = { brokers = \"other\", oauth_token_file = \"wasmill.toml\" }",
    "output_kafka = { brokers = \"other\", properties = { \"sasl.pasword\" = \"hunter2\" } }",
    "output_kafka.brokers = \"other\"\ndelivery = \"exactly-once\"",
    "output_kafka = {}",
    "[admin.tls]\ncertificate = \"wasmill.toml\"\nkey = \"wasmill.toml\"",
    "[telemetry]\notlp_endpoint = \"http://ada:hunter2@collector\"",
    "[telemetry]\notlp_endpoint = \"collector:4318\"",
    "[telemetry]\nsample = 10",
    "[telemetry]\nheaders = { \"api key\" = \"hunter2\" }",
    "output = 1.5\n[subscriptions.more]\nhandler = \"orders.wasm\"",
];

#[test]
fn each_mistake_points_at_its_line_and_suggests_a_fix() {
    let report = |mistake: &&str| {
        format!(
            "> {}\n{}",
            mistake.replace('\n', "\n> "),
            with(mistake).refusal()
        )
    };
    insta::assert_snapshot!(MISTAKES.iter().map(report).collect::<Vec<_>>().join("\n"));
}

#[test]
fn output_to_an_own_topic_is_only_a_warning() {
    assert!(
        with("output = \"orders\"")
            .accepted()
            .stderr
            .starts_with("warning: the subscription reads its own output")
    );
    assert_eq!(with("output = \"{topic}-clean\"").accepted().stderr, "");
}

#[test]
fn a_pattern_that_leaves_out_an_allowed_topic_says_so() {
    let more = "[subscriptions.more]\ntopics = '^a'\nhandler = 'builtin:filter'\nsettings.filters = []\nallow.topics = 'a-eu'";
    assert!(
        with(more)
            .accepted()
            .stderr
            .contains("`a-eu` matches, but is not read")
    );
}

#[test]
fn properties_that_agree_with_the_engine_are_accepted_in_either_spelling() {
    with("[kafka.properties]\nacks = \"all\"\nenable.idempotence = true\n\"linger.ms\" = 7")
        .accepted();
}

#[test]
fn strings_expand_and_may_hold_numbers() {
    let project = Project::new();
    let topics = r#"["a${FOUR}", "b${EMPTY:-1}", "c${UNSET:-2}${EMPTY}", "d${file:name}"]"#;
    let config = format!(
        "{KAFKA}[node]\nworkers = \"${{FOUR}}\"\n[subscriptions.s]\ntopics = {topics}\nhandler = \"$${{x}}.wasm\"\n{SETTINGS}"
    );
    std::fs::rename(project.path("orders.wasm"), project.path("${x}.wasm")).unwrap();
    let stdout = project
        .write("name", "3\r\n")
        .write("wasmill.toml", config)
        .accepted()
        .stdout;
    assert!(
        stdout.starts_with("s: a4, b1, c2, d3 -> ${x}.wasm"),
        "{stdout}"
    );
}

#[test]
fn defaults_merge_into_included_subscriptions_and_paths_follow_their_own_file() {
    let project = Project::new();
    let defaults = "[defaults]\nhandler = \"orders.wasm\"\nsettings.currency = \"EUR\"\n";
    project.write(
        "wasmill.toml",
        format!("include = [\"more/*.toml\"]\n{KAFKA}{defaults}"),
    );
    project.write(
        "more/a.toml",
        "[subscriptions.a]\ntopics = [\"a\"]\nsettings.max_total = 1",
    );
    project.write(
        "more/b.toml",
        "[subscriptions.b]\ntopics = [\"b\"]\nhandler = \"../orders.wasm\"\nsettings.max_total = 1",
    );
    project.write("more/.#a.toml", "an editor's lock");
    let outcome = project.run(&[
        "check",
        "-c",
        project.path("wasmill.toml").to_str().unwrap(),
    ]);
    assert!(
        outcome.stdout.contains("é") && outcome.stdout.contains("/more/../orders.wasm"),
        "{}",
        outcome.stderr
    );
    assert!(project.accepted().stdout.starts_with("a: a -> orders.wasm"));

    let refusal = project
        .write("more/c.toml", "\n[subscriptions.a]")
        .refusal();
    assert!(
        refusal.contains("--> more/c.toml:2") && refusal.contains("more/a.toml:1"),
        "{refusal}"
    );
    assert!(
        project
            .write("more/c.toml", "[node]")
            .refusal()
            .contains("may hold only subscriptions")
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let project = Project::new();
    let clean = project.accepted().stdout;
    let text = format!("\u{feff}{KAFKA}\n\n{SUBSCRIPTION}{SETTINGS}").replace('\n', "\r\n");
    assert_eq!(
        project
            .write("wasmill.toml", text.trim_end())
            .accepted()
            .stdout,
        clean
    );
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(
        project
            .write("wasmill.toml", utf16)
            .refusal()
            .contains("save it as UTF-8")
    );
}

#[test]
fn a_file_may_be_16_mib_and_no_more() {
    let (project, mut text) = (
        Project::new(),
        format!("{KAFKA}{SUBSCRIPTION}{SETTINGS}# Größe, 大きさ "),
    );
    text += &"x".repeat((16 << 20) - text.len());
    project.write("wasmill.toml", &text).accepted();
    assert!(
        project
            .write("wasmill.toml", text + "x")
            .refusal()
            .contains("larger than 16 MiB")
    );
}

#[test]
fn bad_usage_exits_with_2() {
    let project = Project::new();
    for arguments in [
        &["check", "-c", "missing.toml"][..],
        &["chek"],
        &["run", "--log-level", "loud"],
        &[],
    ] {
        assert_eq!(project.run(arguments).code, 2, "{arguments:?}");
    }
    for (span, remedy) in [
        ("30", "\"30s\""),
        ("5M", "\"5m\""),
        ("999999999y", "at most 10 years"),
    ] {
        let outcome = project.run(&["pause", "orders", "--for", span]);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(remedy),
            "{}",
            outcome.stderr
        );
    }
    assert!(
        project
            .write("wasmill.toml", "")
            .refusal()
            .contains("brokers = \"localhost:9092\"")
    );
}
