use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub const KAFKA: &str = "[kafka]\nbrokers = \"localhost:9092\"\n";
pub const SUBSCRIPTION: &str =
    "[subscriptions.orders]\ntopics = [\"orders\"]\nhandler = \"orders.wasm\"\n";
pub const SETTINGS: &str = "settings = { currency = \"EUR\", max_total = 5 }\n";

/// A folder with a valid config and the demo's handler.
pub struct Project(TempDir);

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        let project = Self(
            tempfile::Builder::new()
                .prefix("a [folder] é")
                .tempdir()
                .unwrap(),
        );
        project.write("orders.wasm", include_bytes!("../../embedded/orders.wasm"));
        project.write("wasmill.toml", format!("{KAFKA}{SUBSCRIPTION}{SETTINGS}"));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmill"));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .env("CLIENT_PEM", self.path("client.pem"))
            .env("XDG_CACHE_HOME", self.path("cache"));
        let output = command
            .envs([
                ("PATH", "/nowhere"),
                ("EMPTY", ""),
                ("FOUR", "4"),
                ("API_TOKEN", "hunter2"),
            ])
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(
            !stdout.contains("hunter2") && !stderr.contains("hunter2"),
            "a secret was printed:\n{stdout}{stderr}"
        );
        Outcome {
            code: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    /// Checks the project, and returns what `check` printed.
    #[track_caller]
    pub fn accepted(&self) -> Outcome {
        let outcome = self.run(&["check"]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    pub fn refusal(&self) -> String {
        let outcome = self.run(&["check"]);
        assert_eq!(outcome.code, 2, "{}{}", outcome.stdout, outcome.stderr);
        outcome.stderr
    }
}

/// A project whose config has these further lines, after those of its subscription.
pub fn with(lines: &str) -> Project {
    let project = Project::new();
    project.write(
        "wasmill.toml",
        format!("{KAFKA}{SUBSCRIPTION}{SETTINGS}{lines}\n"),
    );
    project
}
