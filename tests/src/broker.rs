use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Exit, Kafka};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/broker");

/// A broker of a test's own, which it may stop.
pub struct Broker(TempDir);

impl Broker {
    pub fn launch() -> Self {
        Self::launch_with(&[])
    }

    /// With an option of `tests/kafka/broker`.
    pub fn launch_with(options: &[&str]) -> Self {
        let broker = Self(tempfile::tempdir().unwrap());
        let mut start = Command::new(SCRIPT);
        Exit::of(start.arg("start").arg(broker.0.path()).args(options)).expect_code(0);
        broker
    }

    pub fn variable(&self, name: &str) -> String {
        let variables = self.read("env");
        let mut values = variables
            .lines()
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        values.next().unwrap().into()
    }

    pub fn kafka(&self) -> Kafka {
        Kafka::at(&self.variable("WASMILL_TEST_BROKERS"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn add_line(&self, name: &str, line: &str) {
        let mut file = std::fs::File::options()
            .append(true)
            .open(self.path(name))
            .unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The first file of the topic's first partition.
    pub fn segment(&self, topic: &str) -> PathBuf {
        self.path(&format!("data/{topic}-0/{:020}.log", 0))
    }

    /// `start`, `stop` or `kill`.
    pub fn command(&self, command: &str) {
        Exit::of(Command::new(SCRIPT).arg(command).arg(self.0.path())).expect_code(0);
    }

    /// Runs one of Kafka's tools on it, as an administrator. `arguments` are split by `sh`.
    #[track_caller]
    pub fn tool(&self, class: &str, arguments: &str) {
        let brokers = self.variable("WASMILL_TEST_BROKERS");
        let line = format!("\"$0\" tool {class} --bootstrap-server {brokers} {arguments}");
        Exit::of(Command::new("sh").args(["-c", &line, SCRIPT])).expect_code(0);
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.command("kill");
    }
}
