//! A real OCI registry on loopback, which asks for a password. skopeo pushes to it.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{Exit, Node, variable, wait_until};

/// bcrypt of [`Registry::PASSWORD`].
const HTPASSWD: &str = "pusher:$2b$04$at1nnzu85w6xvdiR3tPXs.euOnstUV8WgivrZ6Wm8cZb8Vr2I5wZm";

pub struct Registry {
    pub host: String,
    process: Option<Node>,
    folder: TempDir,
}

impl Registry {
    pub const USER: &str = "pusher";
    pub const PASSWORD: &str = "registry-secret";

    /// With TLS, it has the test broker's certificate.
    pub fn new(uses_tls: bool) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let mut config = json!({
            "version": "0.1",
            "storage": { "filesystem": { "rootdirectory": path("data") } },
            "auth": { "htpasswd": { "realm": "test", "path": path("htpasswd") } },
            "http": { "addr": format!("127.0.0.1:{port}") },
        });
        if uses_tls {
            let pem = Path::new(&variable("WASMILL_TEST_CA")).with_file_name("server.pem");
            config["http"]["tls"] = json!({ "certificate": pem, "key": pem });
        }
        std::fs::write(path("htpasswd"), HTPASSWD).unwrap();
        std::fs::write(path("config.yml"), config.to_string()).unwrap();
        let mut registry = Self {
            host: format!("127.0.0.1:{port}"),
            process: None,
            folder,
        };
        registry.start();
        registry
    }

    pub fn start(&mut self) {
        let mut command = Command::new(variable("WASMILL_TEST_REGISTRY"));
        self.process = Some(Node::spawn(
            command
                .arg("serve")
                .arg(self.folder.path().join("config.yml")),
        ));
        wait_until("the registry", || TcpStream::connect(&self.host).is_ok());
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Pushes `shop/handler:TAG` as the CNCF's layout for WebAssembly has it. Returns the manifest's digest.
    pub fn push(&self, tag: &str, wasm: &[u8]) -> String {
        self.push_layer(tag, "application/wasm", wasm)
    }

    pub fn push_layer(&self, tag: &str, media_type: &str, content: &[u8]) -> String {
        let layout = tempfile::tempdir().unwrap();
        let blobs = layout.path().join("blobs/sha256");
        std::fs::create_dir_all(&blobs).unwrap();
        let blob = |media_type: &str, content: &[u8]| -> Value {
            let sha256 = format!("{:x}", Sha256::digest(content));
            std::fs::write(blobs.join(&sha256), content).unwrap();
            json!({ "mediaType": media_type, "digest": format!("sha256:{sha256}"), "size": content.len() })
        };
        let layer = blob(media_type, content);
        let config =
            json!({ "architecture": "wasm", "os": "wasip2", "layerDigests": [layer["digest"]] });
        let manifest_type = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": manifest_type,
            "config": blob("application/vnd.wasm.config.v0+json", config.to_string().as_bytes()),
            "layers": [layer],
        });
        let manifest = blob(manifest_type, manifest.to_string().as_bytes());
        let index = json!({ "schemaVersion": 2, "manifests": [manifest] });
        std::fs::write(layout.path().join("index.json"), index.to_string()).unwrap();
        std::fs::write(
            layout.path().join("oci-layout"),
            r#"{"imageLayoutVersion":"1.0.0"}"#,
        )
        .unwrap();

        let mut skopeo = Command::new("skopeo");
        skopeo
            .args([
                "--insecure-policy",
                "copy",
                "--preserve-digests",
                "--dest-tls-verify=false",
            ])
            .arg(format!("--dest-creds={}:{}", Self::USER, Self::PASSWORD))
            .arg(format!("oci:{}", layout.path().display()))
            .arg(format!("docker://{}/shop/handler:{tag}", self.host));
        Exit::of(&mut skopeo).expect_code(0);
        manifest["digest"].as_str().unwrap().into()
    }

    /// The file that the registry serves for this content.
    pub fn stored(&self, content: &[u8]) -> PathBuf {
        let sha256 = format!("{:x}", Sha256::digest(content));
        let below = format!("data/docker/registry/v2/blobs/sha256/{sha256:.2}/{sha256}/data");
        self.folder.path().join(below)
    }
}
