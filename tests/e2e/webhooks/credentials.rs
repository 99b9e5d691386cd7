use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use serde_json::json;
use wasmill_tests::{Endpoint, Job, Reply, variable, wait_until};

use super::errors;

/// Gives out `access-token-1`, `access-token-2` and so on.
fn token_server(seconds: u32, issued: &Arc<AtomicU32>) -> Endpoint {
    let issued = issued.clone();
    Endpoint::start(move |_| {
        let token = format!("access-token-{}", issued.fetch_add(1, SeqCst) + 1);
        Reply {
            body: json!({ "access_token": token, "expires_in": seconds }).to_string(),
            ..Reply::after(100)
        }
    })
}

fn use_oauth(job: &mut Job, server: &Endpoint) {
    job.set("http.oauth2.token_url", format!("{}/token", server.origin))
        .set("http.oauth2.client_id", "shop")
        .set("http.oauth2.client_secret", "hunter2")
        .set("http.oauth2.scope", "orders all");
}

#[test]
fn many_calls_share_one_token_request_and_a_401_renews_it() {
    let issued = Arc::default();
    let server = token_server(3600, &issued);
    let valid = Arc::new(AtomicU32::new(1));
    let accepted = valid.clone();
    let endpoint = Endpoint::start(move |seen| {
        let expected = format!("Bearer access-token-{}", accepted.load(SeqCst));
        Reply::new(if seen.headers["authorization"] == expected {
            200
        } else {
            401
        })
    });
    let mut job = Job::pushing(1, &endpoint);
    use_oauth(&mut job, &server);
    job.set("ordering", "none").send(0, ["a"; 100]);
    let node = job.start();
    node.await_messages(100);
    valid.store(2, SeqCst);
    job.send(0, ["a"; 100]);
    let metrics = node.await_messages(200);
    assert_eq!((metrics.sum("calls_total"), errors(&job)), (200.0, vec![]));
    assert_eq!((server.count(), server.observed.calls.peak()), (2, 1));
    let asked = &server.seen()[0];
    assert_eq!(asked.body, "grant_type=client_credentials&scope=orders+all");
    assert_eq!(asked.headers["authorization"], "Basic c2hvcDpodW50ZXIy");
    assert!(!node.log().contains("hunter2") && !node.log().contains("access-token-"));
}

#[test]
fn a_token_is_renewed_before_it_expires_without_a_401() {
    let issued = Arc::default();
    let server = token_server(2, &issued);
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    use_oauth(&mut job, &server);
    job.set("rate_limit", "20/s").send(0, ["a"; 1000]);
    let _node = job.start();
    wait_until("the third token in use", || {
        let seen = endpoint.seen();
        seen.iter()
            .any(|seen| seen.headers["authorization"] == "Bearer access-token-3")
    });
}

#[test]
fn a_token_server_that_refuses_is_an_outage_and_says_why() {
    let refuses = Arc::new(AtomicBool::new(true));
    let is_refusing = refuses.clone();
    let server = Endpoint::start(move |_| match is_refusing.load(SeqCst) {
        true => Reply {
            body: r#"{"error":"invalid_client","error_description":"not hunter2"}"#.into(),
            ..Reply::new(400)
        },
        false => Reply {
            body: r#"{"access_token":"abc"}"#.into(),
            ..Reply::new(200)
        },
    });
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    use_oauth(&mut job, &server);
    job.set("retry.attempts", 1).send(0, ["a"; 3]);
    let node = job.start();
    node.await_metric("calls_total outcome=unavailable", |calls| calls >= 3.0);
    let reason = node.entries("slowing down to probes")[0]["reason"].to_string();
    assert!(reason.contains("400 (invalid_client)"), "{reason}");
    refuses.store(false, SeqCst);
    node.await_messages(3);
    assert!(errors(&job).is_empty() && !node.log().contains("hunter2"));
}

#[test]
fn any_handler_gets_credentials_added_and_never_sees_the_token() {
    let server = token_server(3600, &Arc::default());
    let endpoint = Endpoint::start(|seen| Reply {
        body: format!("{:?}", seen.headers["authorization"]),
        ..Reply::new(200)
    });
    let mut job = Job::new(1);
    use_oauth(&mut job, &server);
    job.set("allow.http", &*endpoint.origin)
        .set("http.sign.secret", format!("whsec_{}", "A".repeat(32)))
        .set("retry.attempts", 1)
        .send(
            0,
            [&endpoint, &server].map(|each| format!("get-text {}/", each.origin)),
        );
    job.run_to_end();
    assert_eq!(job.output_texts(), [r#""Bearer **************""#]);
    assert!(endpoint.seen()[0].headers.contains_key("webhook-signature"));
    assert!(errors(&job)[0].contains("`allow.http`"));
}

/// The examples' tests check the signatures themselves, with the independent verifier.
#[test]
fn a_webhook_keeps_its_id_on_a_retry_and_gets_a_signature_for_each_secret() {
    let endpoint = Endpoint::start(|seen| {
        Reply::new(if seen.headers["wasmill-retry-count"] == "0" {
            500
        } else {
            200
        })
    });
    let mut job = Job::pushing(1, &endpoint);
    let secrets = ["A", "B"].map(|letter| format!("whsec_{}", letter.repeat(32)));
    job.set("http.sign.secret", secrets.to_vec())
        .send(0, ["same"; 2]);
    job.run_to_end();
    let seen = endpoint.seen();
    let ids = Vec::from_iter(
        seen.iter()
            .map(|seen| seen.headers["webhook-id"].to_str().unwrap()),
    );
    assert!(
        ids[0] == ids[1] && ids[1] != ids[2] && !ids[0].contains('.'),
        "{ids:?}"
    );
    let signatures = seen[0].headers["webhook-signature"].to_str().unwrap();
    assert_eq!(signatures.matches("v1,").count(), 2);
}

/// A key and its certificate in one file.
fn client_certificate(is_trusted: bool) -> Vec<u8> {
    let authority = variable("WASMILL_TEST_CA");
    let mut openssl = Command::new("openssl");
    let arguments = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -config /dev/null \
        -subj /CN=shop -addext extendedKeyUsage=clientAuth -keyout -";
    openssl.args(arguments.split_whitespace());
    if is_trusted {
        let key = Path::new(&authority).with_extension("key");
        openssl.args(["-CA", &authority, "-CAkey"]).arg(key);
    }
    let made = openssl.output().unwrap();
    assert!(made.status.success(), "{made:?}");
    made.stdout
}

#[test]
fn a_client_certificate_is_presented_and_its_renewal_needs_no_restart() {
    let endpoint = Endpoint::with_client_certificates(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set_top("http.ca_file", variable("WASMILL_TEST_CA"))
        .set_toml(
            "http.tls",
            "{ certificate = 'client.pem', key = 'client.pem' }",
        )
        .set("retry.attempts", 1)
        .send(0, ["a"]);
    job.replace("client.pem", client_certificate(false));
    let node = job.start();
    node.await_metric("calls_total outcome=unavailable", |calls| calls >= 2.0);
    job.replace("client.pem", client_certificate(true));
    let metrics = node.await_messages(1);
    assert_eq!(
        (endpoint.count(), metrics.sum("rebalances_total")),
        (1, 1.0)
    );
}
