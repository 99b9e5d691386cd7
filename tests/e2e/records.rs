//! What goes in comes out.

use std::iter::repeat_n;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use wasmill_tests::{Job, Record, handler};

#[test]
fn null_and_empty_stay_distinct_in_both_kinds_of_module() {
    for target in ["wasm32-wasip2", "wasm32-unknown-unknown"] {
        let mut job = Job::new(1);
        job.set("handler", handler("probe", target).to_str().unwrap());
        let record = |key: Option<&[u8]>, value: Option<&[u8]>| Record {
            timestamp: Some(1_700_000_000_123),
            key: key.map(Into::into),
            value: value.map(Into::into),
            ..Record::default()
        };
        let headers = [
            ("h", Some(&b"1"[..])),
            ("other", None),
            ("h", Some(b"")),
            ("", Some(b"\xff\0")),
            ("h", Some(b"1")),
        ];
        let headers = headers
            .map(|(key, value)| (key.into(), value.map(Into::into)))
            .into();
        let mut records = vec![
            record(Some(b"k"), None),
            record(Some(b"k"), Some(b"")),
            record(None, Some(b"v")),
            record(Some(b""), Some(b"\0\xfe")),
            record(None, None),
            Record {
                headers,
                ..record(Some(b"k"), Some(b"v"))
            },
            record(Some(b"k"), Some(b"tombstone")),
        ];
        job.kafka.send(&job.input, records.clone());
        job.run_to_end();
        records[6].value = None;
        assert_eq!(job.outputs(), records, "{target}");
    }
}

#[test]
fn a_header_key_that_is_not_utf8_reaches_the_handler_mended() {
    let job = Job::new(1);
    let producer: BaseProducer = job.kafka.client(&[]).create().unwrap();
    let mut key = *b"a?b";
    key[1] = std::hint::black_box(0xff);
    // SAFETY: the crate only passes the key's pointer and length on to librdkafka.
    #[allow(unsafe_code)]
    let key = unsafe { str::from_utf8_unchecked(&key) };
    let headers = OwnedHeaders::new()
        .insert(Header {
            key,
            value: Some("1"),
        })
        .insert(Header {
            key: "ok",
            value: Some("2"),
        });
    producer
        .send(
            BaseRecord::to(&job.input)
                .key("k")
                .payload("v")
                .headers(headers),
        )
        .unwrap();
    producer.flush(None).unwrap();
    job.run_to_end();
    assert_eq!(
        job.outputs()[0].headers,
        [
            ("a\u{fffd}b".into(), Some("1".into())),
            ("ok".into(), Some("2".into()))
        ]
    );
}

#[test]
fn thousands_of_headers_and_many_megabytes_pass_or_fail_only_their_own_message() {
    let mut job = Job::new(1);
    for topic in [&job.input, &job.output, &job.dead] {
        job.kafka
            .set_topic_config(topic, "max.message.bytes", "50000000");
    }
    let headers = |count: usize| {
        Vec::from_iter((0..count).map(|index| (format!("h{index}"), Some(b"v".to_vec()))))
    };
    let record = |key, value: Vec<u8>, count| Record {
        timestamp: Some(1),
        headers: headers(count),
        ..Record::new(0, key, value)
    };
    let records = [
        record("headers", b"v".into(), 5000),
        record("fits", vec![b'x'; 15 << 20], 0),
        record("over limits.output", vec![b'x'; 40 << 20], 0),
        record("after", b"v".into(), 0),
    ];
    job.kafka.send_with(
        &[("message.max.bytes", "50000000")],
        &job.input,
        records.clone(),
    );
    job.set("retry.attempts", 1).run_to_end();
    let [headers, fits, over, after] = records;
    assert!(job.outputs() == [headers, fits, after]);
    let dead = job.dead_letters();
    assert!(
        dead.len() == 1
            && dead[0].value == over.value
            && dead[0].header("wasmill.error").contains("limits.output")
    );
}

#[test]
fn aborted_records_reach_no_handler_and_the_commit_passes_them() {
    let job = Job::new(1);
    job.kafka
        .send_in_transaction(&job.input, job.numbered(0, ["one", "two"]), true);
    job.kafka
        .send_in_transaction(&job.input, job.numbered(0, ["aborted", "aborted"]), false);
    wasmill_tests::wait_until("both markers", || job.kafka.end(&job.input, 0) == 6);
    let exit = job.run_to_end();
    assert_eq!(job.output_texts(), ["one", "two"]);
    assert_eq!(job.committed(0), Some(6));
    assert!(
        exit.stdout
            .contains("s: 2 done, 0 dead-lettered, 0 skipped; 2 outputs"),
        "{}",
        exit.stdout
    );
}

#[test]
fn every_codec_is_read_and_written() {
    let mut job = Job::new(1);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let values = repeat_n(codec.repeat(100), 50);
        job.kafka.send_with(
            &[("compression.type", codec)],
            &job.input,
            job.numbered(0, values),
        );
        job.property("compression.type", codec).run_to_end();
    }
    job.assert_each_once_in_order();
}

#[test]
fn many_subscriptions_share_a_node_with_little_room() {
    let mut job = Job::new(3);
    job.set_top("node.max_instances", 2)
        .set_top("node.handler_memory", "2MiB")
        .set_top("node.buffer", "64KiB");
    let others: Vec<Job> = (0..4).map(|_| Job::new(3)).collect();
    for (index, other) in others.iter().enumerate() {
        for (key, value) in [
            ("topics", &*other.input),
            ("output", &other.output),
            ("handler", "handler.wasm"),
        ] {
            job.set_top(&format!("subscriptions.other{index}.{key}"), value);
        }
    }
    for each in others.iter().chain([&job]) {
        let values =
            || repeat_n("x".repeat(20_000), 20).chain(["sleep 30", "allocate 4"].map(String::from));
        each.kafka.send(
            &each.input,
            (0..3).flat_map(|partition| each.numbered(partition, values())),
        );
    }
    job.run_to_end();
    others
        .iter()
        .chain([&job])
        .for_each(Job::assert_each_once_in_order);
}

#[test]
fn the_redact_plugin_runs_as_built_for_either_target() {
    for target in ["wasm32-wasip2", "wasm32-unknown-unknown"] {
        let mut job = Job::new(1);
        job.set("handler", handler("redact", target).to_str().unwrap());
        job.set("settings.mask", vec!["user.email"])
            .set("settings.drop", vec!["cards[*].cvc"]);
        job.send(
            0,
            [
                r#"{"user":{"email":"a@example.com"},"cards":[{"cvc":1,"n":2}]}"#,
                "not json",
            ],
        );
        job.kafka.send(
            &job.input,
            [Record {
                value: None,
                ..Record::new(0, "gone", "")
            }],
        );
        job.run_to_end();
        let values: Vec<_> = job
            .outputs()
            .into_iter()
            .map(|record| record.value)
            .collect();
        assert_eq!(
            values,
            [
                Some(r#"{"user":{"email":"***"},"cards":[{"n":2}]}"#.into()),
                None
            ]
        );
        assert_eq!(job.dead_letters().len(), 1);
    }
}

/// The headers of each record of a topic, as a handler sees them. The rdkafka crate cuts a key at its first NUL.
fn headers_shown(topic: &str) -> Vec<String> {
    let mut job = Job::new(1);
    job.set("topics", vec![topic]);
    job.set("settings.show_headers", true);
    job.run_to_end();
    job.output_texts()
}

#[test]
fn a_header_key_with_a_nul_passes_whole_into_outputs_and_dead_letters() {
    let job = Job::new(1);
    let record = |value: &str| Record {
        headers: vec![
            ("a\0b".into(), Some("1".into())),
            ("\0null\0".into(), None),
            ("empty\0".into(), Some(Vec::new())),
            ("plain".into(), Some("2".into())),
        ],
        ..Record::new(0, "k", value)
    };
    job.kafka
        .send(&job.input, [record("header new\0key"), record("reject no")]);
    job.run_to_end();

    let copied = "a\0b=1;\0null\0;empty\0=;plain=2;";
    assert_eq!(
        headers_shown(&job.output),
        [format!("{copied}new\0key=added;")]
    );
    let dead = headers_shown(&job.dead);
    assert_eq!(dead.len(), 1);
    assert!(
        dead[0].starts_with(&format!("{copied}wasmill.")),
        "{dead:?}"
    );
}
