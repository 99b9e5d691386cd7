use wasmill_codec::{Codec, EncodeOptions, Format};

use crate::{OPTIONS, compile, decode, encode, normalised};

fn avro(schema: &str) -> Codec {
    compile(Format::Avro, schema, &[])
}

fn logical(stored: &str, name: &str) -> String {
    format!(r#"{{"type":"{stored}","logicalType":"{name}"}}"#)
}

fn record(name: &str, fields: &str) -> String {
    format!(r#"{{"type":"record","name":"{name}","fields":[{fields}]}}"#)
}

const PRICE: &str = r#"{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}"#;

#[test]
fn each_type_has_the_json_that_the_manual_gives_it() {
    let fixed_price =
        r#"{"type":"fixed","name":"P","size":3,"logicalType":"decimal","precision":6,"scale":2}"#;
    let uuid = r#"{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}"#;
    let cases: &[(&str, &[u8], &str)] = &[
        (
            r#""long""#,
            b"\x82\x80\x80\x80\x80\x80\x80\x20",
            "9007199254740993",
        ),
        (r#""double""#, &1f64.to_le_bytes(), "1.0"),
        (r#""double""#, &(-0f64).to_le_bytes(), "-0.0"),
        (r#""double""#, &f64::NAN.to_le_bytes(), r#""NaN""#),
        (
            r#""float""#,
            &f32::NEG_INFINITY.to_le_bytes(),
            r#""-Infinity""#,
        ),
        (r#""float""#, &0.1f32.to_le_bytes(), "0.1"),
        (r#""string""#, b"\x08\"\n\xc3\xa9", r#""\"\né""#),
        (r#""bytes""#, b"\x04\xde\xad", r#""3q0=""#),
        (PRICE, b"\x04\x07\xc6", r#""19.90""#),
        (PRICE, b"\x02\xfb", r#""-0.05""#),
        (fixed_price, b"\xff\xff\xfb", r#""-0.05""#),
        (
            uuid,
            &[0x11; 16],
            r#""11111111-1111-1111-1111-111111111111""#,
        ),
        (&logical("int", "date"), b"\x01", r#""1969-12-31""#),
        (
            &logical("int", "date"),
            b"\xc0\x82\xe6\x02",
            r#""9999-12-31""#,
        ),
        (&logical("int", "date"), b"\xc2\x82\xe6\x02", "2932897"),
        (
            &logical("int", "time-millis"),
            b"\xf4\x03",
            r#""00:00:00.250""#,
        ),
        (&logical("int", "time-millis"), b"\x01", "-1"),
        (
            &logical("long", "timestamp-millis"),
            b"\x01",
            r#""1969-12-31T23:59:59.999Z""#,
        ),
        (
            &logical("long", "timestamp-nanos"),
            b"\x00",
            r#""1970-01-01T00:00:00.000000000Z""#,
        ),
        (
            &logical("long", "local-timestamp-micros"),
            b"\x02",
            r#""1970-01-01T00:00:00.000001""#,
        ),
        (&logical("long", "unheard-of"), b"\x02", "1"),
        (
            r#"{"type":"enum","name":"E","symbols":["NEW","PAID"]}"#,
            b"\x02",
            r#""PAID""#,
        ),
        (
            r#"{"type":"map","values":"int"}"#,
            b"\x04\x02b\x02\x02a\x04\x00",
            r#"{"b":1,"a":2}"#,
        ),
        (r#"{"type":"array","items":"int"}"#, b"\x00", "[]"),
    ];
    for (schema, payload, json) in cases {
        let codec = avro(schema);
        assert_eq!(decode(&codec, payload).as_deref(), Ok(*json), "{schema}");
        assert_eq!(encode(&codec, json).as_deref(), Ok(*payload), "{schema}");
    }
}

#[test]
fn other_spellings_are_taken_where_they_lose_nothing() {
    let millis = logical("long", "timestamp-millis");
    for (schema, given, read) in [
        (r#""long""#, r#""9007199254740993""#, "9007199254740993"),
        (r#""int""#, "5.0e1", "50"),
        (PRICE, "19.9", r#""19.90""#),
        (PRICE, r#""1.2300""#, r#""1.23""#),
        (r#""bytes""#, r#""-_8""#, r#""+/8=""#),
        (
            &millis,
            r#""2026-01-31T13:30:00+01:00""#,
            r#""2026-01-31T12:30:00.000Z""#,
        ),
        (&millis, "1000", r#""1970-01-01T00:00:01.000Z""#),
        (r#"["null","string"]"#, r#"{"string":"a"}"#, r#""a""#),
    ] {
        assert_eq!(normalised(&avro(schema), given), read);
    }
    for (schema, given, complaint) in [
        (r#""int""#, "2147483648", "out of range"),
        (r#""long""#, "1.5", "not a whole number"),
        (r#""long""#, "1e999999999", "not a whole number"),
        (r#""float""#, "1e39", "out of range"),
        (PRICE, "19.905", "2 after the point"),
        (PRICE, "10000", "at most 6 digits"),
        (&millis, r#""2026-01-31T12:30:00""#, "a time with a zone"),
        (&millis, r#""2026-01-31T12:30:00.0001Z""#, "more digits"),
        (r#""string""#, r#""\ud800""#, "surrogate"),
        (r#""string""#, "plain text", "not JSON"),
    ] {
        let error = encode(&avro(schema), given).unwrap_err();
        assert!(error.contains(complaint), "{given}: {error}");
    }
}

#[test]
fn a_union_is_bare_unless_that_would_change_its_branch() {
    let amount = r#"{"name":"amount","type":"int"}"#;
    let payments = format!(
        "[{},{}]",
        record("shop.Card", amount),
        record("shop.Cash", amount)
    );
    let any = r#"["null","double","long","string",{"type":"map","values":"long"}]"#;
    for (schema, jsons) in [
        (
            any,
            &[
                "null",
                "5",
                "5.0",
                r#""5""#,
                r#"{"a":1}"#,
                r#"{"double":"NaN"}"#,
                r#"{"map":{"long":1}}"#,
            ][..],
        ),
        (r#"["int","long"]"#, &["5", r#"{"long":5}"#, "5000000000"]),
        (
            r#"["float","double"]"#,
            &["0.5", r#"{"double":0.5}"#, "0.1234567890123"],
        ),
        (
            r#"["null",{"type":"map","values":"int"}]"#,
            &[r#"{"map":1}"#],
        ),
        (
            &payments,
            &[
                r#"{"shop.Card":{"amount":1}}"#,
                r#"{"shop.Cash":{"amount":1}}"#,
            ],
        ),
    ] {
        for json in jsons {
            assert_eq!(normalised(&avro(schema), json), *json);
        }
    }
    assert_eq!(
        normalised(&avro(&payments), r#"{"amount":1}"#),
        r#"{"shop.Card":{"amount":1}}"#
    );
}

#[test]
fn an_older_message_fits_a_newer_schema() {
    let fields = format!(
        r#"{{"name":"id","type":"long"}},
        {{"name":"mail","type":"string","aliases":["email"]}},
        {{"name":"note","type":["string","null"]}},
        {{"name":"fee","type":{PRICE},"default":"\u00ff"}},
        {{"name":"tags","type":{{"type":"map","values":"string"}},"default":{{"default":"x"}}}}"#
    );
    let codec = avro(&record("Order", &fields));
    assert_eq!(
        normalised(&codec, r#"{"email":"a","id":1}"#),
        r#"{"id":1,"mail":"a","note":null,"fee":"-0.01","tags":{"default":"x"}}"#
    );
    let with_more = r#"{"id":1,"gone":true,"mail":"a"}"#;
    assert_eq!(
        encode(&codec, with_more).unwrap_err(),
        "field `gone`: the schema has no such field"
    );
    let options = EncodeOptions {
        drops_unknown_fields: true,
        ..OPTIONS
    };
    let mut payload = Vec::new();
    codec
        .encode(with_more.as_bytes(), options, &mut payload)
        .unwrap();
    assert_eq!(Ok(payload), encode(&codec, r#"{"id":1,"mail":"a"}"#));
}

#[test]
fn a_default_that_does_not_fit_matters_only_when_it_is_needed() {
    let codec = avro(&record(
        "R",
        r#"{"name":"a","type":"string","default":null}"#,
    ));
    assert_eq!(normalised(&codec, r#"{"a":"x"}"#), r#"{"a":"x"}"#);
    assert!(
        encode(&codec, "{}")
            .unwrap_err()
            .contains("its default does not fit")
    );
}

#[test]
fn an_error_names_its_field_through_references_and_quotes_no_value() {
    let item = record(
        "shop.Item",
        r#"{"name":"price","type":["null","shop.Price"]}"#,
    );
    let price = record("shop.Price", &format!(r#"{{"name":"net","type":{PRICE}}}"#));
    let order = record(
        "shop.Order",
        r#"{"name":"items","type":{"type":"array","items":"Item"}}"#,
    );
    let codec = compile(Format::Avro, &order, &[("item", &item), ("price", &price)]);
    for (json, error) in [
        (
            r#"{"items":[{},{"price":{"net":"secret"}}]}"#,
            "field `items[1].price.net`: expected a decimal, found a string",
        ),
        (
            r#"{"items":[{"price":{}}]}"#,
            "field `items[0].price.net`: it is missing, and has no default",
        ),
        (
            r#"{"items":[],"items":[]}"#,
            "field `items`: it is given twice",
        ),
    ] {
        assert_eq!(encode(&codec, json).unwrap_err(), error);
    }
}

#[test]
fn a_payload_that_is_damaged_or_claims_too_much_is_refused() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    let list = record("L", r#"{"name":"next","type":["null","L"]}"#);
    let endless = record("E", r#"{"name":"again","type":"E"}"#);
    let cases: &[(&str, &[u8], &str)] = &[
        (
            nulls,
            b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "more than",
        ),
        (
            nulls,
            b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00",
            "more than",
        ),
        (nulls, b"\x80\xb5\x18\x80\xb5\x18\x00", "more than"),
        (r#""string""#, b"\xfe\xff\xff\xff\x0f", "ends too early"),
        (r#""string""#, b"\x01", "negative"),
        (r#""string""#, b"\x02\xff", "not UTF-8"),
        (r#""int""#, b"\x80\x80\x80\x80\x10", "more than 32 bits"),
        (r#""long""#, &[0xff; 11], "more than 64 bits"),
        (r#""boolean""#, b"\x02", "neither 0 nor 1"),
        (r#""boolean""#, b"\x01\x01", "1 bytes are left over"),
        (r#"["null","int"]"#, b"\x04", "no such branch"),
        (&list, &[2; 100_000], "nested more than 100 deep"),
        (&endless, b"", "nested more than 100 deep"),
        (
            PRICE,
            &[&b"\x82\x08"[..], &[1; 513]].concat(),
            "more than 512 bytes",
        ),
    ];
    for (schema, payload, complaint) in cases {
        let error = decode(&avro(schema), payload).unwrap_err();
        assert!(error.contains(complaint), "{schema}: {error}");
    }
}

#[test]
fn unions_that_would_be_tried_for_ever_are_given_up() {
    let inner = record("B", r#"{"name":"next","type":["int","A","B"]}"#);
    let codec = avro(&record(
        "A",
        &format!(r#"{{"name":"next","type":["int","A",{inner}]}}"#),
    ));
    let json = format!("{}true{}", r#"{"next":"#.repeat(60), "}".repeat(60));
    assert!(
        encode(&codec, &json)
            .unwrap_err()
            .contains("too many tries")
    );
}

#[test]
fn blocks_may_carry_their_size_and_framed_bytes_have_no_length() {
    let ints = avro(r#"{"type":"array","items":"int"}"#);
    assert_eq!(
        decode(&ints, b"\x03\x04\x02\x04\x02\x06\x00").unwrap(),
        "[1,2,3]"
    );
    let bytes = avro(r#""bytes""#).framed();
    assert_eq!(decode(&bytes, b"\xde\xad").unwrap(), r#""3q0=""#);
    assert_eq!(encode(&bytes, r#""3q0=""#).unwrap(), b"\xde\xad");
}

#[test]
fn a_sparse_output_takes_any_number_of_defaults() {
    let field = |index| format!(r#"{{"name":"f{index}","type":["null","int"],"default":null}}"#);
    let fields = Vec::from_iter((0..80).map(field)).join(",");
    let schema =
        format!(r#"{{"type":"array","items":{{"type":"record","name":"R","fields":[{fields}]}}}}"#);
    let codec = crate::compile(wasmill_codec::Format::Avro, &schema, &[]);
    let json = format!("[{}]", vec!["{}"; 3000].join(","));
    assert_eq!(encode(&codec, &json).unwrap().len(), 3000 * 80 + 3);
}
