//! Any message, as prost writes it, comes back as the same bytes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;
use prost::Message;
use prost_reflect::prost_types::{Duration, Timestamp};
use wasmill_codec::{Codec, Format};

use crate::{compile, decode, encode, seeded};

static CODEC: LazyLock<Codec> = LazyLock::new(|| {
    let text = r#"syntax = "proto3";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
        message All {
          int32 a = 1; int64 b = 2; uint64 c = 3; sint32 d = 4; sint64 e = 5; fixed64 f = 6; sfixed32 g = 7;
          optional double h = 8; repeated float i = 9; string j = 10; repeated bytes k = 11; optional bool l = 12;
          State m = 13; map<sint64, string> n = 14; google.protobuf.Timestamp o = 15; google.protobuf.Duration p = 16;
          repeated All children = 300;
        }
        enum State { NEW = 0; PAID = 1; }"#;
    compile(Format::Protobuf, text, &[])
});

#[derive(Clone, PartialEq, Message)]
struct All {
    #[prost(int32, tag = "1")]
    a: i32,
    #[prost(int64)]
    b: i64,
    #[prost(uint64)]
    c: u64,
    #[prost(sint32)]
    d: i32,
    #[prost(sint64)]
    e: i64,
    #[prost(fixed64)]
    f: u64,
    #[prost(sfixed32)]
    g: i32,
    #[prost(double, optional)]
    h: Option<f64>,
    #[prost(float, repeated)]
    i: Vec<f32>,
    #[prost(string)]
    j: String,
    #[prost(bytes = "vec", repeated)]
    k: Vec<Vec<u8>>,
    #[prost(bool, optional)]
    l: Option<bool>,
    #[prost(int32)]
    m: i32,
    #[prost(btree_map = "sint64, string")]
    n: BTreeMap<i64, String>,
    #[prost(message, optional)]
    o: Option<Timestamp>,
    #[prost(message, optional)]
    p: Option<Duration>,
    #[prost(message, repeated, tag = "300")]
    children: Vec<All>,
}

fn long() -> impl Strategy<Value = i64> {
    (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift)
}

prop_compose! {
    fn flat()(
        longs in prop::array::uniform7(long()),
        h in prop::option::of(prop_oneof![any::<f64>(), Just(f64::NAN)]),
        i in prop::collection::vec(any::<f32>(), 0..3),
        j in ".{0,5}",
        k in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..4), 0..3),
        l: Option<bool>,
        m in -1..3,
        // prost leaves a default out of a map's entry, where others write it.
        n in prop::collection::btree_map(1..i64::MAX, ".{1,3}", 0..3),
        time in prop::option::of((long(), long())),
    ) -> All {
        let [a, b, c, d, e, f, g] = longs;
        All {
            a: a as i32, b, c: c as u64, d: d as i32, e, f: f as u64, g: g as i32, h, i, j, k, l, m, n,
            o: time.map(|(seconds, nanos)| Timestamp { seconds, nanos: nanos as i32 }),
            p: time.map(|(seconds, nanos)| Duration { seconds, nanos: nanos as i32 }),
            children: Vec::new(),
        }
    }
}

fn messages() -> impl Strategy<Value = All> {
    flat().prop_recursive(3, 8, 2, |inner| {
        (flat(), prop::collection::vec(inner, 0..3))
            .prop_map(|(own, children)| All { children, ..own })
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_message_survives_the_way_back(message in messages()) {
        let payload = message.encode_to_vec();
        let json = decode(&CODEC, &payload).unwrap();
        prop_assert_eq!(encode(&CODEC, &json), Ok(payload), "{}", json);
    }

    #[test]
    fn a_damaged_payload_is_refused_or_gives_json_that_encodes(message in messages(), place: prop::sample::Index, byte: u8) {
        let mut payload = message.encode_to_vec();
        payload.push(0);
        let place = place.index(payload.len());
        payload[place] = byte;
        payload.pop();
        if let Ok(json) = decode(&CODEC, &payload) {
            prop_assert_eq!(crate::normalised(&CODEC, &json), json);
        }
    }
}
