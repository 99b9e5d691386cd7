//! The job of `examples/cdc`: change events in Avro, filtered, redacted and written as Avro.
//!
//! Keys stay as bytes. Of 6,000,000 events, a third pass the filter, and have an email hashed and a
//! phone number masked. Kafka Streams uses `GenericRecord`, with one schema and no registry.

use std::sync::LazyLock;

use hmac::{Hmac, Mac};
use serde_json::json;
use sha2::Sha256;
use wasmill_tests::{Endpoint, Job, Reply, checkout};

use crate::PARTITIONS;
use crate::contender::{Contender, Setup};
use crate::data::{Data, PAID, Work};
use crate::race::{Entry, print_heading, print_ratio, race};

const HASH_KEY: &str = "benchmark";

/// It has one schema, which is the answer to every question. A node asks two.
static REGISTRY: LazyLock<Endpoint> = LazyLock::new(|| {
    let schema = std::fs::read_to_string(checkout("examples/cdc/envelope.avsc")).unwrap();
    let body = json!({ "id": 1, "version": 1, "schema": schema }).to_string();
    Endpoint::start(move |_| Reply {
        body: body.clone(),
        ..Reply::new(200)
    })
});

pub fn run() {
    let data = Data {
        work: Work::Cdc,
        partitions: PARTITIONS,
        count: 6_000_000,
        keys: None,
    };
    let mut job = data.job();
    std::fs::copy(
        checkout("examples/cdc/envelope.avsc"),
        job.path("envelope.avsc"),
    )
    .unwrap();
    print_heading("Avro change events");
    let entries = [
        Entry::on_loopback("wasmill", Contender::Wasmill(Setup::default()), 40),
        Entry::on_loopback("Kafka Streams", Contender::Streams, 60),
    ];
    let [wasmill, streams] = race(&mut job, data, entries);
    print_ratio("rate, against Kafka Streams", &wasmill, &streams, |f| {
        f.rate
    });
    job.kafka.delete_topic(&job.input);
}

pub fn configure(job: &mut Job) {
    let is_eu = |row| format!(r#"{{ path = "{row}.country", one_of = ["DE", "FR", "NL"] }}"#);
    let filter = format!(
        r#"match = "any", filters = [{}, {}]"#,
        is_eu("after"),
        is_eu("before")
    );
    let redact = format!(
        r#"hash = ["before.email", "after.email"], hash_key = "{HASH_KEY}", mask = ["before.phone", "after.phone"]"#
    );
    let step = |name, settings| {
        format!(r#"{{ handler = "builtin:{name}", settings = {{ {settings} }} }}"#)
    };
    job.unset("handler")
        .set_toml(
            "steps",
            &format!("[{}, {}]", step("filter", filter), step("redact", redact)),
        )
        .set("decode.value", "registry")
        .set("encode.value", "registry")
        .set_top("schema_registry.url", &*REGISTRY.origin);
}

/// Every other event is an update, which has the row twice.
pub fn event(id: u64, is_redacted: bool) -> Vec<u8> {
    let is_update = id.is_multiple_of(2);
    let time = 1_769_000_000_000 + id;
    let mut avro = Avro(vec![0, 0, 0, 0, 1]);
    match is_update {
        true => avro.long(1).row(id, 1000, is_redacted),
        false => avro.long(0),
    };
    avro.long(1).row(id, 2000, is_redacted);
    avro.text("3.3.1.Final")
        .text("postgresql")
        .text("shop")
        .long(time);
    avro.long(0).text("false").text("shop");
    avro.long(1).text(&format!(r#"["{id}","{}"]"#, id + 56));
    avro.text("public")
        .text("customers")
        .long(1)
        .long(id / 4)
        .long(1)
        .long(id + 56)
        .long(0);
    avro.text(if is_update { "u" } else { "c" })
        .long(1)
        .long(time + 120)
        .long(0);
    avro.0
}

struct Avro(Vec<u8>);

impl Avro {
    /// Also the branch of a union.
    fn long(&mut self, value: u64) -> &mut Self {
        let mut zigzag = value << 1;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.long(text.len() as u64).0.extend(text.bytes());
        self
    }

    fn row(&mut self, id: u64, cents: u16, is_redacted: bool) -> &mut Self {
        let mut email = format!("customer-{id}@example.com");
        let mut phone = format!("+49 30 {id:08}");
        if is_redacted {
            let mac = Hmac::<Sha256>::new_from_slice(HASH_KEY.as_bytes()).unwrap();
            email = format!("{:x}", mac.chain_update(email).finalize().into_bytes());
            phone = "***".into();
        }
        self.long(id)
            .text("Firstname")
            .text("Lastname")
            .text(&email)
            .long(1)
            .text(&phone);
        self.long(1).text("Springfield").long(1).text("10115");
        self.text(if id.is_multiple_of(PAID) { "FR" } else { "US" });
        self.long(1)
            .long(id % 12_000)
            .long(2)
            .0
            .extend(cents.to_be_bytes());
        self.0.push(1);
        self.long(1_700_000_000_000 + id)
    }
}
