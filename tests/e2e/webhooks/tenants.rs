use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;
use wasmill_tests::{Endpoint, Job, Record, Reply};

use super::errors;

#[test]
fn a_value_stays_in_its_place_in_the_url_or_its_message_is_rejected() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = Job::pushing(1, &endpoint);
    job.set(
        "settings.url",
        format!("{}/in/{{tenant}}?r={{header:region}}", endpoint.origin),
    );
    let record = |tenant| Record {
        headers: vec![("region".into(), Some("a&b".into()))],
        ..Record::new(0, "k", json!({ "tenant": tenant }).to_string())
    };
    let tenants = [json!("acme"), json!("../x?y#z"), json!(".."), json!(null)];
    job.kafka.send(&job.input, tenants.map(record));
    job.run_to_end();
    let seen = endpoint.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| &seen.path)),
        ["/in/acme?r=a%26b", "/in/..%2Fx%3Fy%23z?r=a%26b"]
    );
    assert!(
        seen[0].headers["user-agent"]
            .as_bytes()
            .starts_with(b"wasmill/")
    );
    let errors = errors(&job);
    assert!(
        errors.len() == 2 && errors.iter().all(|error| error.contains("{tenant}")),
        "{errors:?}"
    );
}

#[test]
fn a_tenant_that_is_down_is_listed_and_holds_up_no_other() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let endpoint = Endpoint::start(move |seen| {
        Reply::new(if seen.path.ends_with("/t3") && is_down.load(SeqCst) {
            503
        } else {
            200
        })
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set(
        "settings.url",
        format!("{}/hunter2/{{tenant}}", endpoint.origin),
    )
    .set("ordering", "key");
    let record = |serial: usize| {
        let tenant = format!("t{}", serial % 10);
        Record::new(
            0,
            &tenant,
            json!({ "tenant": tenant, "serial": serial }).to_string(),
        )
    };
    job.kafka.send(&job.input, (0..1000).map(record));
    let node = job.start();
    let metrics = node.await_messages(900);
    assert_eq!(
        (metrics.sum("destinations_down"), metrics.sum("probing")),
        (1.0, 0.0)
    );
    let name = format!("{}/.../t3", endpoint.origin);
    job.await_status("the destination", |status| {
        status["subscriptions"][0]["nodes"][0]["work"]["down_destinations"][0]["destination"]
            == name
    });
    let shown = job.command(&["status", "s"]).stdout;
    assert!(shown.contains(&name) && shown.contains("503"), "{shown}");

    down.store(false, SeqCst);
    assert_eq!(node.await_messages(1000).sum("destinations_down"), 0.0);
    let seen = endpoint.seen().into_iter();
    let mut own = Vec::from_iter(
        seen.filter(|seen| seen.path.ends_with("/t3"))
            .map(|seen| seen.body),
    );
    own.dedup();
    assert_eq!(
        own,
        Vec::from_iter(
            (3..1000)
                .step_by(10)
                .map(|serial| record(serial).text().to_owned())
        )
    );
    assert!(errors(&job).is_empty() && !node.log().contains("hunter2"));
}

#[test]
fn a_failure_to_connect_takes_down_the_origin_and_not_each_tenant() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let mut job = Job::new(1);
    job.set("handler", "builtin:http-push")
        .set("settings.url", format!("{origin}/{{$}}"))
        .set("ordering", "none")
        .send(0, (0..200).map(|tenant| tenant.to_string()));
    let node = job.start();
    let metrics = node.await_metric("failing_messages", |failing| failing == 200.0);
    assert_eq!(metrics.sum("destinations_down"), 1.0);
    assert!(metrics.sum("calls_total") < 150.0);
    assert_eq!(
        node.entries("a destination is down")[0]["destination"],
        origin
    );
}
