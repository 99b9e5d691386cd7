use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Endpoint, Exit, Kafka, Node, Record, handler, probe, variable};

/// Fresh topics, and a folder with a config whose one subscription, `s`, runs the probe on them.
pub struct Job {
    pub kafka: Kafka,
    pub input: String,
    pub output: String,
    pub dead: String,
    pub group: String,
    pub cluster: String,
    keys: BTreeMap<String, String>,
    folder: TempDir,
    sent: AtomicU64,
}

/// Compiling takes a debug build seconds, so each job starts with the usual handlers in its caches.
fn copy_compiled(into: &Path) {
    static CACHE: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(&variable("CARGO_TARGET_DIR")).join("compiled-for-tests");
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let files = [
            ("0.wasm", probe(0, "none")),
            ("1.wasm", probe(1, "none")),
            ("2.wasm", probe(1, "fixed")),
            ("in", "1".into()),
        ];
        files
            .iter()
            .for_each(|(name, content)| std::fs::write(folder.join(name), content).unwrap());
        for handler in ["0.wasm", "1.wasm", "2.wasm", "builtin:http-push"] {
            let mut command = Command::new(variable("WASMILL_BIN"));
            Exit::of(
                command
                    .args(["test", handler, "--input", "in"])
                    .current_dir(&folder)
                    .env("XDG_CACHE_HOME", &folder),
            );
        }
        folder.join("wasmill/compiled")
    });
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(into)
        .unwrap();
    for entry in CACHE.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), into.join(entry.file_name())).unwrap();
    }
}

impl Job {
    pub fn new(partitions: i32) -> Self {
        Self::on(Kafka::shared(), partitions)
    }

    pub fn on(kafka: Kafka, partitions: i32) -> Self {
        Self::named("t", kafka, partitions)
    }

    /// Its cluster's name starts with `prefix`, and so do the names of the topics that nodes create.
    pub fn named(prefix: &str, kafka: Kafka, partitions: i32) -> Self {
        let name = format!("{prefix}{:012x}", fastrand::u64(..1 << 48));
        let [input, output, dead] = ["in", "out", "dead"].map(|kind| format!("{name}-{kind}"));
        for (topic, partitions) in [(&input, partitions), (&output, 1), (&dead, 1)] {
            kafka.create_topic(topic, partitions, &[]);
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(
            handler("probe", "wasm32-wasip2"),
            folder.path().join("handler.wasm"),
        )
        .unwrap();
        copy_compiled(&folder.path().join("state/compiled"));
        copy_compiled(&folder.path().join("cache/wasmill/compiled"));
        let group = format!("{name}.s");
        let mut job = Self {
            kafka,
            input,
            output,
            dead,
            group,
            cluster: name.clone(),
            keys: BTreeMap::new(),
            folder,
            sent: AtomicU64::new(0),
        };
        let (brokers, input, output, dead) = (
            job.kafka.brokers.clone(),
            job.input.clone(),
            job.output.clone(),
            job.dead.clone(),
        );
        job.set_top("kafka.brokers", brokers)
            .set_top("node.cluster", name)
            .set_top("node.state_dir", "state");
        job.set_top("admin.listen", "127.0.0.1:0")
            .set("topics", vec![input])
            .set("handler", "handler.wasm");
        job.set("output", output).set("dead_letter", dead);
        job
    }

    /// A job whose handler posts each message to `endpoint`.
    pub fn pushing(partitions: i32, endpoint: &Endpoint) -> Self {
        let mut job = Self::new(partitions);
        job.set("handler", "builtin:http-push")
            .set("settings.url", format!("{}/in?from=kafka", endpoint.origin));
        job
    }

    /// A job whose node finds nothing compiled.
    pub fn cold(partitions: i32) -> Self {
        let job = Self::new(partitions);
        for folder in ["state", "cache"] {
            std::fs::remove_dir_all(job.path(folder)).unwrap();
        }
        job
    }

    pub fn set_toml(&mut self, key: &str, value: &str) -> &mut Self {
        self.keys
            .insert(format!("subscriptions.s.{key}"), value.into());
        self
    }

    /// Sets a dotted key of the subscription.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        self.set_top(&format!("subscriptions.s.{key}"), value)
    }

    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.set(key, Value::Null)
    }

    /// Sets a dotted key of the file. `null` removes it.
    pub fn set_top(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        match value.into() {
            Value::Null => self.keys.remove(key),
            value => self.keys.insert(key.into(), value.to_string()),
        };
        self
    }

    /// Adds a subscription with the keys that `s` has now.
    pub fn copy_subscription(&mut self, name: &str) -> &mut Self {
        for (key, value) in self.keys.clone() {
            self.keys.extend(
                key.strip_prefix("subscriptions.s.")
                    .map(|key| (format!("subscriptions.{name}.{key}"), value)),
            );
        }
        self
    }

    pub fn property(&mut self, name: &str, value: &str) -> &mut Self {
        self.set_top(&format!("kafka.properties.{name:?}"), value)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes the config, and returns its path.
    pub fn save(&self) -> PathBuf {
        self.save_as("wasmill.toml", "")
    }

    /// The same under another name, with more lines at its end.
    pub fn save_as(&self, name: &str, more: &str) -> PathBuf {
        self.replace(
            name,
            String::from_iter(
                self.keys
                    .iter()
                    .map(|(key, value)| format!("{key} = {value}\n")),
            ) + more,
        );
        self.path(name)
    }

    /// Replaces a file by an atomic rename.
    pub fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path("draft"), content).unwrap();
        std::fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn start(&self) -> Node {
        Node::start(&self.save(), &["run"])
    }

    /// With these variables and no others, so that nothing of the machine's own is found.
    pub fn spawn_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Node {
        let mut command = Command::new(variable("WASMILL_BIN"));
        command.env_clear().envs(variables.iter().copied());
        command
            .env("HOME", self.path(""))
            .env("XDG_CACHE_HOME", self.path("cache"));
        Node::spawn(
            command
                .args(arguments)
                .args(["--log-format", "json", "-c"])
                .arg(self.save()),
        )
    }

    pub fn start_binary(&self, binary: &Path) -> Node {
        Node::start_binary(binary, &self.save(), &["run"])
    }

    /// A node with this id, and a config file of its own that later changes do not reach.
    pub fn node(&self, id: &str) -> Node {
        Node::start(
            &self.save_as(&format!("{id}.toml"), &format!("node.id = {id:?}")),
            &["run"],
        )
    }

    /// Like `node`, but among such nodes a lone partition always goes to the one whose id sorts first.
    pub fn ranked_node(&mut self, id: &str) -> Node {
        // This assignor goes by member ids, which start with the client's id.
        self.property("partition.assignment.strategy", "range");
        self.property("client.id", id);
        self.property("heartbeat.interval.ms", "100");
        self.node(id)
    }

    /// Starts a command other than `run` with this config.
    pub fn spawn(&self, arguments: &[&str]) -> Node {
        Node::start(&self.save_as("operator.toml", ""), arguments)
    }

    pub fn command(&self, arguments: &[&str]) -> Exit {
        self.spawn(arguments).wait()
    }

    /// What a command that must succeed prints as JSON.
    #[track_caller]
    pub fn operate(&self, arguments: &[&str]) -> Value {
        let exit = self.command(&[arguments, &["--json"]].concat());
        assert_eq!(exit.code, Some(0), "{}{}", exit.stdout, exit.log);
        serde_json::from_str(&exit.stdout).unwrap()
    }

    /// `null` if the cluster cannot be asked.
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.command(&["status", "--json"]).stdout).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        crate::wait_for(what, || {
            Some(self.status()).filter(|status| !status.is_null() && check(status))
        })
    }

    /// Waits until the status shows this node with the first partition.
    #[track_caller]
    pub fn await_owner(&self, node: &str) {
        self.await_status("an owner", |status| {
            status["subscriptions"][0]["partitions"][0]["owner"] == node
        });
    }

    pub fn start_until_end(&self) -> Node {
        Node::start(&self.save(), &["run", "--until-end"])
    }

    #[track_caller]
    pub fn run_to_end(&self) -> Exit {
        self.start_until_end().wait().expect_code(0)
    }

    /// Records whose keys are `partition:serial`, with serials that rise over the whole job.
    pub fn numbered<S: Into<Vec<u8>>>(
        &self,
        partition: i32,
        values: impl IntoIterator<Item = S>,
    ) -> impl Iterator<Item = Record> {
        values.into_iter().map(move |value| {
            Record::new(
                partition,
                format!("{partition}:{}", self.sent.fetch_add(1, Ordering::SeqCst)),
                value,
            )
        })
    }

    pub fn send<S: Into<Vec<u8>>>(&self, partition: i32, values: impl IntoIterator<Item = S>) {
        self.kafka
            .send(&self.input, self.numbered(partition, values));
    }

    /// Adds a fifth of a second of work to each partition, once `node` is not too far behind.
    pub fn keep_busy(&self, node: &Node, partitions: i32) {
        let work = |partition| {
            self.numbered(
                partition,
                std::iter::repeat_n(["a", "b", "sleep 10"], 20).flatten(),
            )
        };
        self.kafka.send(&self.input, (0..partitions).flat_map(work));
        node.await_metric("lag", |lag| lag < 500.0);
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::SeqCst)
    }

    pub fn outputs(&self) -> Vec<Record> {
        self.kafka.read(&self.output)
    }

    pub fn output_texts(&self) -> Vec<String> {
        self.outputs()
            .iter()
            .map(|record| record.text().into())
            .collect()
    }

    pub fn dead_letters(&self) -> Vec<Record> {
        self.kafka.read(&self.dead)
    }

    pub fn committed(&self, partition: i32) -> Option<i64> {
        self.kafka.committed(&self.group, &self.input, partition)
    }

    /// Every numbered record came out exactly once, in its partition's order, and none was dead-lettered.
    #[track_caller]
    pub fn assert_each_once_in_order(&self) {
        self.assert_once_in_order(&self.output);
        assert_eq!(self.dead_letters(), []);
    }

    /// The topic holds every numbered record exactly once, in any order.
    #[track_caller]
    pub fn assert_each_once(&self, topic: &str) {
        let records = self.kafka.read(topic);
        let keys = BTreeSet::from_iter(records.iter().map(Record::key_text));
        assert_eq!(keys.len() as u64, self.sent(), "keys against messages sent");
        assert_eq!(records.len(), keys.len(), "records against keys");
    }

    /// The topic comes to hold every numbered record exactly once, in its partition's order.
    #[track_caller]
    pub fn assert_once_in_order(&self, topic: &str) {
        let count = crate::wait_for("an output for each message", || {
            let (mut last, mut count) = (BTreeMap::new(), 0);
            self.kafka.scan(topic, |record| {
                let (partition, serial) = record.key_text().split_once(':').unwrap();
                let serial: u64 = serial.parse().unwrap();
                let before = last.insert(partition.to_owned(), serial);
                assert!(
                    before < Some(serial),
                    "{} came after {before:?}",
                    record.key_text()
                );
                count += 1;
            });
            (count >= self.sent()).then_some(count)
        });
        assert_eq!(count, self.sent(), "outputs against messages sent");
    }
}
