//! Handlers from a real registry.

use wasmill_tests::{Job, Registry, hash, probe, variable};

use super::{await_states, good, handle, node, prove};

fn job(registry: &Registry, reference: &str) -> Job {
    let mut job = super::job(1);
    let table = format!("oci.registries.{:?}", registry.host);
    job.replace("password", Registry::PASSWORD);
    job.set(
        "handler",
        format!("oci://{}/shop/handler{reference}", registry.host),
    )
    .set_top("oci.refresh", "1s")
    .set_top(&format!("{table}.username"), Registry::USER)
    .set_top(&format!("{table}.password"), "${file:password}");
    job
}

#[test]
fn a_tag_is_followed_and_an_empty_disk_gets_the_last_good_code() {
    let registry = Registry::new(false);
    registry.push("live", &good(0));
    let mut job = job(&registry, ":live");
    assert!(
        job.command(&["check"])
            .expect_code(0)
            .stdout
            .contains(&hash(&good(0)))
    );
    let first = node(&mut job, "a");
    prove(&job, &["good"]);
    registry.push("live", &good(1));
    first.await_handler(&good(1));
    prove(&job, &["good", "good"]);
    assert_eq!(first.metrics().sum("rebalances_total"), 1.0);
    first.stop();

    registry.push("live", &probe(2, "crash"));
    let _second = node(&mut job, "b");
    assert_eq!(handle(&job, 1), "0001");
    await_states(&job, &["refused", "good", "good"]);
    job.assert_each_once_in_order();
}

#[test]
fn a_node_starts_from_its_cache_while_the_registry_is_down_and_one_without_waits() {
    let mut registry = Registry::new(false);
    registry.push("live", &good(1));
    let mut job = job(&registry, ":live");
    let first = node(&mut job, "a");
    handle(&job, 1);
    first.stop();

    registry.stop();
    let cached = node(&mut job, "a");
    assert_eq!(handle(&job, 1), "0001");
    cached.await_log("the registry cannot be reached");
    cached.stop();
    let empty = node(&mut job, "b");
    empty.await_metric("handler_waiting", |waiting| waiting == 1.0);
    registry.start();
    assert_eq!(handle(&job, 1), "0001");
    empty.await_metric("handler_refused", |refused| refused == 0.0);
}

#[test]
fn a_digest_pins_the_code_and_what_does_not_match_it_is_refused() {
    let registry = Registry::new(true);
    let digest = registry.push("live", &good(1));
    registry.push("live", &good(0));
    let mut job = job(&registry, &format!("@{digest}"));
    job.set_top(&format!("oci.registries.{:?}.tls", registry.host), true);
    let check = |job: &Job, code| {
        let exit = job.command(&["check"]).expect_code(code);
        exit.stdout + &exit.log
    };
    assert!(check(&job, 2).contains("certificate"));
    job.set_top("http.ca_file", variable("WASMILL_TEST_CA"));
    assert!(check(&job, 0).contains(&hash(&good(1))));

    std::fs::write(registry.stored(&good(1)), good(2)).unwrap();
    assert!(check(&job, 2).contains("its code is damaged"));
    registry.push_layer("other", "application/octet-stream", b"text");
    job.set(
        "handler",
        format!("oci://{}/shop/handler:other", registry.host),
    );
    assert!(check(&job, 2).contains("one layer of type application/wasm"));
}

#[test]
fn a_wrong_password_is_named_but_not_shown_and_a_renewed_one_is_used() {
    let registry = Registry::new(false);
    registry.push("live", &good(1));
    let job = job(&registry, ":live");
    job.replace("password", "outdated-password");
    let node = job.start();
    node.await_log("the registry refuses access");
    job.replace("password", Registry::PASSWORD);
    assert_eq!(handle(&job, 1), "0001");
    let log = node.stop().log;
    assert!(!log.contains("outdated-password") && !log.contains(Registry::PASSWORD));
}
