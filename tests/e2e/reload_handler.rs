//! Saving a handler, in every way that files get saved.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use wasmill_tests::{Job, Node, Signal, hash, meanwhile, probe, wait_until};

fn good(version: u32) -> Vec<u8> {
    probe(version, "none")
}

fn tagged(partitions: i32) -> Job {
    let mut job = Job::new(partitions);
    job.set("settings.tag", "t");
    job
}

/// Sends one more message, and returns the version that handled it.
fn version_at_work(job: &Job, node: &Node) -> u32 {
    job.send(0, ["echo"]);
    wait_until("its output", || job.outputs().len() as u64 == job.sent());
    assert_eq!(node.metrics().sum("rebalances_total"), 1.0);
    job.outputs()
        .last()
        .unwrap()
        .header("version")
        .parse()
        .unwrap()
}

fn cache_entries(job: &Job) -> Vec<PathBuf> {
    job.path("state/compiled")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[test]
fn each_way_of_saving_reloads() {
    let mut job = tagged(1);
    job.set("handler", "target/release/h.wasm")
        .replace("target/release/h.wasm", good(0));
    let (node, path) = (job.start(), job.path("target/release/h.wasm"));
    assert_eq!(version_at_work(&job, &node), 0);
    let await_refusal = || node.await_metric("handler_refused", |refused| refused == 1.0);
    type Save<'a> = &'a dyn Fn(&[u8]);
    let ways: [Save; 6] = [
        &|wasm| fs::write(&path, wasm).unwrap(),
        &|wasm| job.replace("target/release/h.wasm", wasm),
        &|wasm| {
            fs::remove_file(&path).unwrap();
            await_refusal();
            fs::write(&path, wasm).unwrap();
        },
        // An editor, with a backup and a swap file.
        &|wasm| {
            fs::write(path.with_file_name(".h.wasm.swp"), "junk").unwrap();
            fs::rename(&path, path.with_extension("wasm~")).unwrap();
            fs::write(&path, wasm).unwrap();
        },
        // `cargo clean`, then a build, which links its result into place.
        &|wasm| {
            fs::remove_dir_all(job.path("target")).unwrap();
            await_refusal();
            job.replace("target/release/deps/h.wasm", wasm);
            fs::hard_link(job.path("target/release/deps/h.wasm"), &path).unwrap();
        },
        // Through that other link, so that the watched folder sends no event.
        &|wasm| fs::write(job.path("target/release/deps/h.wasm"), wasm).unwrap(),
    ];
    for (version, save) in (1..).zip(ways) {
        save(&good(version));
        assert_eq!(
            node.await_handler(&good(version)).sum("handler_refused"),
            0.0
        );
        assert_eq!(version_at_work(&job, &node), version);
    }
}

#[test]
fn identical_content_is_no_reload() {
    let job = tagged(1);
    let node = job.start();
    node.await_ready();
    job.replace("handler.wasm", "junk");
    node.await_metric("handler_refused", |refused| refused == 1.0);
    job.replace("handler.wasm", good(0));
    let metrics = node.await_metric("handler_refused", |refused| refused == 0.0);
    assert_eq!(metrics.sum("handler_reloads_total outcome=loaded"), 0.0);
}

#[test]
fn the_old_version_runs_until_a_file_written_in_pieces_is_whole() {
    let job = tagged(1);
    let (node, new) = (job.start(), good(1));
    assert_eq!(version_at_work(&job, &node), 0);
    fs::write(job.path("handler.wasm"), "").unwrap();
    for (index, piece) in new.chunks(new.len().div_ceil(5)).enumerate() {
        node.await_metric(
            &format!(
                "handler_refused hash={}",
                hash(&new[..index * new.len().div_ceil(5)])
            ),
            |count| count == 1.0,
        );
        assert_eq!(version_at_work(&job, &node), 0);
        fs::File::options()
            .append(true)
            .open(job.path("handler.wasm"))
            .unwrap()
            .write_all(piece)
            .unwrap();
    }
    node.await_handler(&new);
    assert_eq!(version_at_work(&job, &node), 1);
    assert!(node.log().contains("cut short"));
}

#[test]
fn kubernetes_symlink_swaps_reload_each_time() {
    let mut job = tagged(1);
    job.set("handler", "mount/handler.wasm");
    let swap = |version: u32| {
        job.replace(&format!("mount/..v{version}/handler.wasm"), good(version));
        symlink(format!("..v{version}"), job.path("mount/..data_tmp")).unwrap();
        fs::rename(job.path("mount/..data_tmp"), job.path("mount/..data")).unwrap();
    };
    swap(0);
    symlink("..data/handler.wasm", job.path("mount/handler.wasm")).unwrap();
    let node = job.start();
    assert_eq!(version_at_work(&job, &node), 0);
    for version in 1..=4 {
        swap(version);
        fs::remove_dir_all(job.path(&format!("mount/..v{}", version - 1))).unwrap();
        node.await_handler(&good(version));
        assert_eq!(version_at_work(&job, &node), version);
    }
}

#[test]
fn a_refused_file_is_named_with_its_cause_and_the_old_version_carries_on() {
    let job = tagged(1);
    let node = job.start();
    node.await_ready();
    let wrong_settings = fs::read(wasmill_tests::handler("redact", "wasm32-wasip2")).unwrap();
    for (wasm, cause) in [
        (&b"\"quoted\\\n"[..], "not WebAssembly"),
        (b"\0asm\x01\0\0\0", "does not export"),
        (
            &wrong_settings,
            "`init` refused the settings: unknown field `tag`",
        ),
    ] {
        job.replace("handler.wasm", wasm);
        let selector = format!("handler_refused hash={}", hash(wasm));
        assert!(
            node.await_metric(&selector, |count| count == 1.0)
                .series(&selector)
                .all(|(labels, _)| labels.contains(cause))
        );
        node.await_log(cause);
        assert_eq!(version_at_work(&job, &node), 0);
    }
}

/// Swaps among a few versions, whose code is then cached, with SIGHUP to spare the wait for rest.
fn swap(job: &Job, node: &Node, versions: &[Vec<u8>], rounds: std::ops::Range<usize>) {
    for round in rounds {
        job.replace("handler.wasm", &versions[round % versions.len()]);
        node.signal(Signal::HUP);
        node.await_handler(&versions[round % versions.len()]);
    }
}

#[test]
fn a_hundred_swaps_under_load_lose_repeat_and_reorder_nothing() {
    let job = tagged(4);
    let (node, versions) = (job.start(), [1, 2, 3, 4, 5].map(good));
    node.await_ready();
    let handled = || node.metrics().sum("handler_count_total name=calls");
    meanwhile(
        3000,
        || job.keep_busy(&node, 4),
        || {
            for round in 0..100 {
                swap(&job, &node, &versions, round..round + 1);
                let before = handled();
                wait_until("messages on this version", || handled() > before + 8.0);
            }
        },
    );
    let metrics = node.await_messages(job.sent());
    assert_eq!(
        (
            metrics.sum("handler_reloads_total outcome=loaded"),
            metrics.sum("rebalances_total")
        ),
        (100.0, 1.0)
    );
    assert_eq!(metrics.sum("calls_total"), job.sent() as f64);
    node.stop();
    job.assert_each_once_in_order();
}

#[test]
fn five_hundred_reloads_leave_nothing_behind() {
    let job = tagged(2);
    let (node, versions) = (job.start(), [1, 2, 3, 4, 5].map(good));
    node.await_ready();
    let count = |name: &str| {
        fs::read_dir(format!("/proc/{}/{name}", node.pid()))
            .unwrap()
            .count()
    };
    let mappings = || {
        fs::read_to_string(format!("/proc/{}/maps", node.pid()))
            .unwrap()
            .lines()
            .count()
    };
    version_at_work(&job, &node);
    swap(&job, &node, &versions, 0..50);
    let (descriptors, mapped, resident) = (count("fd"), mappings(), node.status("VmRSS"));
    swap(&job, &node, &versions, 50..500);
    // One leaked version would hold a descriptor, several mappings and about a megabyte.
    wait_until("the old versions to go", || {
        count("fd") <= descriptors + 5 && mappings() <= mapped + 50
    });
    assert!(node.metrics().sum("instances") <= 3.0);
    assert!(
        node.status("VmRSS") < resident + (64 << 10),
        "{resident} KiB became {}",
        node.status("VmRSS")
    );
    assert_eq!(version_at_work(&job, &node), 5);
}

#[test]
fn a_call_under_way_finishes_on_the_old_version() {
    let mut job = tagged(1);
    job.set("limits.timeout", "1m")
        .send(0, ["sleep 8000", "next"]);
    let node = job.start();
    node.await_metric("handler_count_total name=calls", |calls| calls == 1.0);
    job.replace("handler.wasm", good(1));
    assert_eq!(node.await_handler(&good(1)).sum("messages_total"), 0.0);
    node.await_messages(2);
    node.stop();
    assert_eq!(
        Vec::from_iter(job.outputs().iter().map(|output| output.header("version"))),
        ["0000", "0001"]
    );
}

#[test]
fn a_blocked_partition_tries_the_new_version_at_once() {
    let mut job = tagged(1);
    job.set("on_failure", "block")
        .set("retry.max_backoff", "1h")
        .send(0, ["unmended"]);
    let node = job.start();
    node.await_metric("partition_stuck", |stuck| stuck == 1.0);
    job.replace("handler.wasm", probe(1, "fixed"));
    assert_eq!(node.await_messages(1).sum("partition_stuck"), 0.0);
}

#[test]
fn compiled_code_is_shared_cached_privately_and_rebuilt_when_it_cannot_be_trusted() {
    let mut job = Job::cold(1);
    let input = job.input.clone();
    job.set_top("subscriptions.twin.topics", input)
        .set_top("subscriptions.twin.handler", "handler.wasm");
    let start = || {
        let node = Node::start(
            &job.save(),
            &["run", "--log-level", "info,wasmill::handler=debug"],
        );
        node.await_ready();
        let log = node.stop().log;
        (
            log.matches("found in the cache").count(),
            log.matches("will be rebuilt").count(),
        )
    };
    assert_eq!([start(), start()], [(0, 0), (1, 0)]);
    let [entry] = &cache_entries(&job)[..] else {
        panic!("expected one entry")
    };
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(entry), mode(entry.parent().unwrap())), (0o600, 0o700));

    let mut damaged = fs::read(entry).unwrap();
    damaged[100_000] ^= 1;
    fs::write(entry, damaged).unwrap();
    assert_eq!(start(), (0, 1));
    fs::set_permissions(entry, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!([start(), start()], [(0, 1), (1, 0)]);
}

#[test]
fn what_check_has_compiled_serves_a_node_with_a_state_dir_of_its_own() {
    let job = Job::cold(1);
    job.command(&["check"]).expect_code(0);
    assert!(!job.path("state").exists());
    let arguments = [
        "run",
        "--until-end",
        "--log-level",
        "info,wasmill::handler=debug",
    ];
    let log = Node::start(&job.save(), &arguments)
        .wait()
        .expect_code(0)
        .log;
    assert!(log.contains("found in another cache"), "{log}");
    assert_eq!(cache_entries(&job).len(), 1);
}

#[test]
fn the_cache_keeps_to_its_size() {
    let mut job = Job::cold(1);
    job.run_to_end();
    let entry_size = cache_entries(&job)[0].metadata().unwrap().len();
    let node = job
        .set_top("node.cache_size", format!("{}B", entry_size * 5 / 2))
        .start();
    node.await_ready();
    swap(&job, &node, &[1, 2, 3].map(good), 0..3);
    let mut kept = Vec::from_iter(
        cache_entries(&job)
            .iter()
            .map(|path| path.file_name().unwrap().to_str().unwrap()[..12].to_owned()),
    );
    let mut newest = [2, 3].map(|version| hash(&good(version)));
    kept.sort();
    newest.sort();
    assert_eq!(kept, newest);
}

#[test]
fn a_state_dir_that_cannot_be_written_costs_only_warnings() {
    let job = Job::cold(1);
    job.replace("state", "a file in the way");
    job.send(0, ["echo"]);
    let log = job.run_to_end().log;
    assert!(
        log.contains("cannot be cached") && log.contains("cannot be stored"),
        "{log}"
    );
    job.assert_each_once_in_order();
}

#[test]
fn an_init_that_computes_runs_on_a_worker_and_holds_up_no_command_or_message() {
    let mut job = tagged(1);
    job.set_top("node.id", "a");
    job.set_top("node.workers", 2);
    job.set("limits.timeout", "1h");
    let node = job.start();
    node.await_ready();
    assert_eq!(version_at_work(&job, &node), 0);
    let reloads = node.metrics().sum("handler_reloads_total");
    let before = node.cpu_seconds();
    let workers_before = node.thread_cpu_seconds("worker-");

    // This `init` outlasts the test, so whatever happens below happens while it computes.
    job.set("settings.burn_in_init", i64::MAX);
    job.save();
    wait_until("`init` to compute", || node.cpu_seconds() - before >= 2.0);
    let on_workers = node.thread_cpu_seconds("worker-") - workers_before;
    assert!(on_workers >= 1.0, "workers had {on_workers} s of the 2 s");

    let trace = job.operate(&["trace", "a"]);
    assert_eq!(trace["results"][0]["by"]["node"], "a");
    assert_eq!(version_at_work(&job, &node), 0);
    assert_eq!(node.metrics().sum("handler_reloads_total"), reloads);
}
