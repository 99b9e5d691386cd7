use std::path::Path;
use std::process::Command;

use crate::{Exit, Job};

impl Job {
    /// Writes `tls.crt` and `tls.key` for `localhost`, issued by the CA whose `ca.pem` this is.
    pub fn issue_certificate(&self, ca: &Path, name: &str) {
        let arguments = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -config /dev/null \
            -addext subjectAltName=DNS:localhost -addext extendedKeyUsage=clientAuth,serverAuth \
            -keyout new.key -out new.crt";
        let mut openssl = Command::new("openssl");
        openssl
            .args(arguments.split_whitespace())
            .args(["-subj", &format!("/CN={name}")]);
        openssl
            .arg("-CA")
            .arg(ca)
            .arg("-CAkey")
            .arg(ca.with_extension("key"));
        Exit::of(openssl.current_dir(self.path(""))).expect_code(0);
        for ending in ["key", "crt"] {
            let [new, used] = ["new", "tls"].map(|stem| self.path(&format!("{stem}.{ending}")));
            std::fs::rename(new, used).unwrap();
        }
    }
}
