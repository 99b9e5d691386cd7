use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{meanwhile, variable, wait_for, wait_until};

/// A `wasmill` process. Dropping it kills it, and shows its log if the test is failing.
pub struct Node {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    address: std::sync::OnceLock<String>,
}

pub struct Exit {
    pub code: Option<i32>,
    pub stdout: String,
    pub log: String,
}

impl Exit {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, log] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self {
            code: output.status.code(),
            stdout,
            log,
        }
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", tail(&self.log));
        self
    }
}

fn tail(log: &str) -> String {
    let lines: Vec<String> = log
        .lines()
        .rev()
        .take(25)
        .map(|line| format!("{line:.500}\n"))
        .collect();
    lines.into_iter().rev().collect()
}

/// User and system time, from a `stat` file of `/proc`.
fn cpu_seconds_in(stat: &str) -> f64 {
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let ticks: f64 = after_name
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

impl Node {
    pub fn start(config: &Path, arguments: &[&str]) -> Self {
        Self::start_binary(Path::new(&variable("WASMILL_BIN")), config, arguments)
    }

    /// The same, with a `wasmill` other than the one under test.
    pub fn start_binary(binary: &Path, config: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new(binary);
        command
            .args(arguments)
            .args(["--log-format", "json", "-c"])
            .arg(config);
        Self::spawn(command.env("XDG_CACHE_HOME", config.with_file_name("cache")))
    }

    /// Any program. What concerns the log's entries or the admin port is for `wasmill` alone.
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
            address: Default::default(),
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.stderr.path()).unwrap()).into()
    }

    /// The log's entries whose message holds `words`.
    pub fn entries(&self, words: &str) -> Vec<Value> {
        let log = self.log();
        let entries = log
            .lines()
            .filter(|line| line.contains(words))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| {
                entry["message"]
                    .as_str()
                    .is_some_and(|message| message.contains(words))
            })
            .collect()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str) {
        wait_until(&format!("{words:?} in the log"), || {
            self.log().contains(words)
        });
    }

    pub fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        let authorization = token.map(|token| format!("Bearer {token}"));
        self.request(
            "GET",
            path,
            &Vec::from_iter(
                authorization
                    .as_deref()
                    .map(|value| ("authorization", value)),
            ),
            "",
        )
    }

    /// The answer is `null` if there is no body.
    pub fn api(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, Value) {
        let (status, text) = self.request(method, path, headers, body);
        (
            status,
            if text.is_empty() {
                Value::Null
            } else {
                serde_json::from_str(&text).expect(&text)
            },
        )
    }

    fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, String) {
        let address = self.address.get_or_init(|| {
            wait_for("the admin port", || {
                self.entries("the admin port is open").pop()
            })["address"]
                .as_str()
                .unwrap()
                .into()
        });
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{address}{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        (
            response.status().as_u16(),
            response.body_mut().read_to_string().unwrap(),
        )
    }

    #[track_caller]
    pub fn await_ready(&self) {
        wait_until("the node to be ready", || {
            self.get("/readyz", None).0 == 200
        });
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(
            wait_for("metrics", || {
                Some(self.get("/metrics", None)).filter(|(status, _)| *status == 200)
            })
            .1,
        )
    }

    /// Waits until the sum for `selector` passes `check`, and returns the page that showed it.
    #[track_caller]
    pub fn await_metric(&self, selector: &str, check: impl Fn(f64) -> bool) -> Metrics {
        wait_for(selector, || {
            Some(self.metrics()).filter(|metrics| check(metrics.sum(selector)))
        })
    }

    #[track_caller]
    pub fn await_messages(&self, count: u64) -> Metrics {
        self.await_metric("messages_total", |total| total >= count as f64)
    }

    /// Waits until subscription `s` runs this handler.
    #[track_caller]
    pub fn await_handler(&self, wasm: &[u8]) -> Metrics {
        self.await_metric(
            &format!("handler_info subscription=s hash={}", crate::hash(wasm)),
            |count| count == 1.0,
        )
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A line of `/proc/PID/status`, such as `VmHWM` (in KiB) or `Threads`.
    pub fn status(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    }

    /// The most threads that it is seen to have while `work` runs.
    pub fn peak_threads_during(&self, work: impl FnOnce()) -> u64 {
        let peak = AtomicU64::new(self.status("Threads"));
        let sample = || {
            peak.fetch_max(self.status("Threads"), Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(2));
        };
        meanwhile(usize::MAX, sample, work);
        peak.into_inner()
    }

    /// User and system time so far.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        cpu_seconds_in(&stat)
    }

    /// The same, for the living threads whose names start with `prefix`.
    pub fn thread_cpu_seconds(&self, prefix: &str) -> f64 {
        let name = format!("({prefix}");
        let mut seconds = 0.0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap() {
            // A thread may have ended since it was listed.
            let path = thread.unwrap().path().join("stat");
            let stat = std::fs::read_to_string(path).unwrap_or_default();
            if stat.contains(&name) {
                seconds += cpu_seconds_in(&stat);
            }
        }
        seconds
    }

    #[track_caller]
    pub fn wait(mut self) -> Exit {
        let status = wait_for("the node to exit", || self.child.try_wait().unwrap());
        Exit {
            code: status.code(),
            stdout: std::fs::read_to_string(self.stdout.path()).unwrap(),
            log: self.log(),
        }
    }

    /// Sends TERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Exit {
        self.signal(Signal::TERM);
        self.wait().expect_code(0)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!(
                "--- the end of node {}'s log\n{}",
                self.pid(),
                tail(&self.log())
            );
        }
    }
}

pub struct Metrics(pub String);

impl Metrics {
    /// The series that a selector such as `calls_total outcome=trap` picks, with their values.
    pub fn series<'a>(&'a self, selector: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        let mut words = selector.split(' ');
        let name = format!("wasmill_{}", words.next().unwrap());
        let labels: Vec<String> = words
            .map(|label| label.replacen('=', "=\"", 1) + "\"")
            .collect();
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(move |(series, _)| {
                series.split('{').next() == Some(&name)
                    && labels.iter().all(|label| series.contains(label))
            })
            .map(|(series, value)| (series, value.parse().unwrap()))
    }

    pub fn sum(&self, selector: &str) -> f64 {
        self.series(selector).map(|(_, value)| value).sum()
    }
}
