use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Kafka;

/// A broker of a test's own, which it may stop.
pub struct Broker(TempDir);

impl Broker {
    pub fn launch() -> Self {
        let broker = Self(tempfile::tempdir().unwrap());
        broker.command("start");
        broker
    }

    pub fn kafka(&self) -> Kafka {
        let variables = std::fs::read_to_string(self.0.path().join("env")).unwrap();
        Kafka::at(
            variables
                .lines()
                .find_map(|line| line.strip_prefix("WASMILL_TEST_BROKERS="))
                .unwrap(),
        )
    }

    /// The first file of the topic's first partition.
    pub fn segment(&self, topic: &str) -> PathBuf {
        self.0.path().join(format!("data/{topic}-0/{:020}.log", 0))
    }

    /// `start`, `stop` or `kill`.
    pub fn command(&self, command: &str) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/kafka/broker");
        let output = Command::new(script)
            .arg(command)
            .arg(self.0.path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "broker {command}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.command("kill");
    }
}
