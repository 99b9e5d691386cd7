//! `http.hosts` stands in for DNS here, and every name leads to a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use wasmill_tests::{Endpoint, Job, Reply, variable};

use super::errors;

fn to_tenants_hosts(endpoint: &Endpoint) -> Job {
    let mut job = Job::pushing(1, endpoint);
    let port = endpoint.port();
    job.set("settings.url", format!("http://{{$}}.shop.test:{port}/in"))
        .set("allow.http", format!("http://*.shop.test:{port}"))
        .set("retry.attempts", 1)
        .set_top("http.hosts.\"a.shop.test\"", "127.0.0.1")
        .set_top("http.hosts.\"b.shop.test\"", "::ffff:127.0.0.1");
    job
}

#[test]
fn a_wildcard_reaches_loopback_only_if_the_config_says_so() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = to_tenants_hosts(&endpoint);
    job.send(0, [r#""a""#, r#""b""#, r#""a.shop.test/""#]);
    job.run_to_end();
    let errors = errors(&job);
    assert!(
        errors[..2]
            .iter()
            .all(|error| error.contains("`allow.networks`")),
        "{errors:?}"
    );
    assert!(errors[2].contains("in a host"), "{errors:?}");
    assert_eq!(endpoint.observed.accepted.load(SeqCst), 0);

    job.set("allow.networks", "127.0.0.1").send(0, [r#""A""#]);
    job.run_to_end();
    assert_eq!(
        endpoint.seen()[0].headers["host"],
        format!("a.shop.test:{}", endpoint.port())
    );
}

#[test]
fn a_wildcard_does_not_borrow_the_connection_of_an_origin_that_is_listed_in_full() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let mut job = to_tenants_hosts(&endpoint);
    job.copy_subscription("listed")
        .set_top(
            "subscriptions.listed.allow.http",
            format!("http://a.shop.test:{}", endpoint.port()),
        )
        .set("delay", "3s");
    let node = job.start();
    node.await_ready();
    job.send(0, [r#""a""#]);
    node.await_messages(2);
    assert_eq!((endpoint.count(), errors(&job).len()), (1, 1));
}

/// Opens tunnels to `port` on loopback, whatever is asked for, and passes on each request's head.
fn tunnelling_proxy(port: &str) -> (String, mpsc::Receiver<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let target = format!("127.0.0.1:{port}");
    let (heads, received) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        heads
            .send(lines.take_while(|line| !line.is_empty()).collect())
            .unwrap();
        let mut server = TcpStream::connect(target).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let _ = std::io::copy(&mut server, &mut client);
    });
    (address, received)
}

#[test]
fn tls_goes_through_the_proxys_tunnel() {
    let endpoint = Endpoint::with_tls("h2", |_| Reply::new(200));
    let (proxy, heads) = tunnelling_proxy(endpoint.port());
    let mut job = Job::pushing(1, &endpoint);
    job.set_top("http.proxy", format!("http://ada:hunter%32@{proxy}"))
        .set_top("http.ca_file", variable("WASMILL_TEST_CA"))
        .send(0, ["a"; 3]);
    job.run_to_end();
    let head = heads.recv().unwrap();
    assert_eq!(
        head[0],
        format!("CONNECT 127.0.0.1:{} HTTP/1.1", endpoint.port())
    );
    assert!(
        head.contains(&"proxy-authorization: Basic YWRhOmh1bnRlcjI=".into()),
        "{head:?}"
    );
    let seen = endpoint.seen();
    assert!(seen.len() == 3 && !seen[0].headers.contains_key("proxy-authorization"));
}

#[test]
fn plain_requests_go_to_the_proxy_whose_407_is_no_fault_of_a_message() {
    let endpoint = Endpoint::start(|_| Reply::new(200));
    let proxy = Endpoint::start(|seen| {
        Reply::new(if seen.headers.contains_key("proxy-authorization") {
            200
        } else {
            407
        })
    });
    let mut job = Job::pushing(1, &endpoint);
    job.set("http.proxy", &*proxy.origin).send(0, ["a"]);
    let node = job.start();
    node.await_log("the proxy answered 407");
    job.set("http.proxy", proxy.origin.replace("//", "//ada:hunter2@"))
        .save();
    node.await_messages(1);
    assert_eq!((endpoint.count(), errors(&job)), (0, vec![]));
    assert_eq!(
        proxy.seen()[0].headers["host"],
        endpoint.origin["http://".len()..]
    );
    assert!(!node.log().contains("hunter2"));
}

#[test]
fn proxy_variables_are_ignored() {
    let [endpoint, proxy] = [(); 2].map(|()| Endpoint::start(|_| Reply::new(200)));
    let job = Job::pushing(1, &endpoint);
    job.send(0, ["a"]);
    let mut command = std::process::Command::new(variable("WASMILL_BIN"));
    command.args(["run", "--until-end", "-c"]).arg(job.save());
    let names = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"];
    command
        .envs(names.map(|name| (name, &proxy.origin)))
        .env_remove("no_proxy")
        .env_remove("NO_PROXY");
    wasmill_tests::Exit::of(&mut command).expect_code(0);
    assert_eq!((endpoint.count(), proxy.count()), (1, 0));
}
