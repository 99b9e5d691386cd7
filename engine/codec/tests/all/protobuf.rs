use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use wasmill_codec::{Codec, Format, Schema, SchemaId};

use crate::{compile, decode, definition, encode, normalised};

fn proto(fields: &str) -> Codec {
    let text = format!(
        r#"syntax = "proto3"; package shop;
        import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
        import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
        import "confluent/type/decimal.proto"; import "confluent/meta.proto";
        message Order {{ {fields} }} enum State {{ NEW = 0; PAID = 1; }}"#
    );
    compile(Format::Protobuf, &text, &[])
}

#[test]
fn each_type_has_the_json_that_the_manual_gives_it() {
    let cases: &[(&str, &[u8], &str)] = &[
        (
            "uint64",
            b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "18446744073709551615",
        ),
        (
            "int32",
            b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "-1",
        ),
        ("float", b"\x0d\x00\x00\x00\x80", "-0.0"),
        ("bool", b"", "false"),
        ("optional bool", b"\x08\x00", "false"),
        ("State", b"", r#""NEW""#),
        ("State", b"\x08\x07", "7"),
        ("repeated sint32", b"\x0a\x02\x01\x02", "[-1,1]"),
        (
            "map<int32, string>",
            b"\x0a\x05\x08\x07\x12\x01x",
            r#"{"7":"x"}"#,
        ),
        (
            "google.protobuf.Timestamp",
            b"\x0a\x07\x08\x01\x10\x80\xe5\x9a\x77",
            r#""1970-01-01T00:00:01.250Z""#,
        ),
        (
            "google.protobuf.Timestamp",
            b"\x0a\x07\x08\x80\x80\x80\x80\x80\x20",
            r#"{"seconds":1099511627776,"nanos":0}"#,
        ),
        (
            "google.protobuf.Duration",
            b"\x0a\x07\x08\x01\x10\x80\xe5\x9a\x77",
            r#""1.250s""#,
        ),
        ("google.protobuf.Int64Value", b"\x0a\x00", "0"),
        ("google.protobuf.Value", b"\x0a\x02\x08\x00", "null"),
        (
            "confluent.type.Decimal",
            b"\x0a\x08\x0a\x02\x07\xc6\x10\x04\x18\x02",
            r#""19.90""#,
        ),
    ];
    for (kind, payload, json) in cases {
        let codec = proto(&format!(
            r#"{kind} my_field = 1 [(confluent.field_meta) = {{ doc: "d" }}];"#
        ));
        let json = format!(r#"{{"my_field":{json}}}"#);
        assert_eq!(decode(&codec, payload), Ok(json.clone()), "{kind}");
        assert_eq!(encode(&codec, &json).as_deref(), Ok(*payload), "{kind}");
    }
    let json = r#"{"any":{"a":[1.5,"x",null,{"b":true}]}}"#;
    assert_eq!(
        normalised(&proto("google.protobuf.Struct any = 1;"), json),
        json
    );
}

#[test]
fn what_is_not_set_is_left_out_only_where_that_differs_from_its_default() {
    let codec = proto(
        "int64 order_id = 1; optional string note = 2; Order parent = 3; oneof pay { bool cash = 4; }",
    );
    assert_eq!(decode(&codec, b"").unwrap(), r#"{"order_id":0}"#);
    assert_eq!(
        normalised(&codec, r#"{"orderId":"7","note":null}"#),
        r#"{"order_id":7}"#
    );
}

#[test]
fn repeated_entries_are_read_as_protobuf_specifies() {
    let codec = proto(
        "repeated int32 list = 1; Order inner = 2; oneof pay { int32 card = 3; int32 cash = 4; }",
    );
    let payload = b"\x08\x01\x0a\x02\x02\x03\x20\x09\x12\x02\x08\x04\x18\x05\x12\x02\x08\x06";
    assert_eq!(
        decode(&codec, payload).unwrap(),
        r#"{"list":[1,2,3],"inner":{"list":[4,6]},"card":5}"#
    );
}

#[test]
fn fields_that_the_schema_does_not_know_survive_a_change() {
    let codec = proto("int32 id = 1;");
    let json = decode(&codec, b"\x08\x01\x12\x01x").unwrap();
    assert_eq!(json, r#"{"id":1,"@unknown":"EgF4"}"#);
    assert_eq!(
        encode(&codec, &json.replace(":1", ":2")).unwrap(),
        b"\x08\x02\x12\x01x"
    );
}

#[test]
fn an_output_that_does_not_fit_names_the_field() {
    let codec = proto(
        "repeated Order items = 1; State state = 2; oneof pay { int32 card = 3; int32 cash = 4; }",
    );
    for (json, error) in [
        (
            r#"{"items":[{},{"state":"LOST"}]}"#,
            "field `items[1].state`: expected one of NEW, PAID",
        ),
        (
            r#"{"card":1,"cash":1}"#,
            "field `card`: another field of its oneof is set too",
        ),
        (
            r#"{"colour":1}"#,
            "field `colour`: the schema has no such field",
        ),
        (
            r#"{"@unknown":"Eg=="}"#,
            "field `@unknown`: a number is cut short, or has more than 64 bits",
        ),
    ] {
        assert_eq!(encode(&codec, json).unwrap_err(), error);
    }
}

#[test]
fn proto2_has_groups_and_required_fields() {
    let text = r#"syntax = "proto2"; message M { required int32 id = 1; repeated group Line = 2 { optional int32 n = 3; } }"#;
    let codec = compile(Format::Protobuf, text, &[]);
    let (payload, json) = (b"\x08\x00\x13\x18\x05\x14", r#"{"id":0,"line":[{"n":5}]}"#);
    assert_eq!(decode(&codec, payload).unwrap(), json);
    assert_eq!(encode(&codec, json).unwrap(), payload);
    assert_eq!(
        encode(&codec, "{}").unwrap_err(),
        "field `id`: it is missing"
    );
}

#[test]
fn a_payload_that_is_damaged_or_nests_deeply_is_refused() {
    let codec = proto("Order inner = 1; string text = 2;");
    let deep = (0..200).fold(Vec::new(), |inner, _| {
        let mut outer = Vec::new();
        prost::encoding::bytes::encode(1, &inner, &mut outer);
        outer
    });
    let cases: &[(&[u8], &str)] = &[
        (&deep, "nested more than 100 deep"),
        (&[0x1b; 100_000], "nested more than 100 deep"),
        (b"\x12\xff\xff\xff\xff\x0f", "ends too early"),
        (b"\x12\x01\xff", "field `text`: a string is not UTF-8"),
        (b"\x10\x01", "field `text`: its wire type"),
        (b"\x00", "tag is not valid"),
    ];
    for (payload, complaint) in cases {
        let error = decode(&codec, payload).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn the_framing_names_a_message_by_its_indexes() {
    let text = r#"syntax = "proto3"; package p; message A {} message B { map<int32, int32> m = 1; message C {} message D {} }"#;
    let schema = Schema::compile(definition(Format::Protobuf, text, &[])).unwrap();
    for (name, indexes) in [
        ("p.A", &b"\x00"[..]),
        ("p.B", b"\x02\x02"),
        ("p.B.D", b"\x04\x02\x02"),
    ] {
        let mut framing = Vec::new();
        SchemaId::Number(258).write(&mut framing);
        Codec::new(schema.clone(), Some(name))
            .unwrap()
            .write_framing(&mut framing);
        assert_eq!(framing, [b"\0\0\0\x01\x02", indexes].concat());
        let mut rest = &framing[..];
        assert_eq!(SchemaId::read(&mut rest).unwrap(), SchemaId::Number(258));
        assert_eq!(
            Codec::read_framing(schema.clone(), &mut rest)
                .unwrap()
                .name(),
            Some(name)
        );
        assert!(rest.is_empty());
    }
    for indexes in [
        &b"\x02\x04"[..],
        b"\x01",
        b"\xfe\xff\xff\xff\x0f\x00\x00",
        b"",
    ] {
        assert!(Codec::read_framing(schema.clone(), &mut &*indexes).is_err());
    }
}

#[test]
fn a_schema_may_be_a_descriptor_and_import_googles_types_without_a_reference() {
    let stems = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng \
        localized_text money month phone_number postal_address quaternion timeofday";
    let imports = String::from_iter(
        stems
            .split(' ')
            .map(|stem| format!("import \"google/type/{stem}.proto\";")),
    );
    let price =
        format!(r#"syntax = "proto3"; {imports} message Price {{ google.type.Money net = 1; }}"#);
    let price = protox::file::File::from_source("elsewhere.proto", &price).unwrap();
    let price = BASE64_STANDARD.encode(price.file_descriptor_proto().encode_to_vec());
    let order = r#"syntax = "proto3"; import "price.proto"; message Order { Price price = 1; }"#;
    let codec = compile(Format::Protobuf, order, &[("price.proto", &price)]);
    let json = r#"{"price":{"net":{"currency_code":"EUR","units":3,"nanos":0}}}"#;
    assert_eq!(normalised(&codec, json), json);
}

#[test]
fn a_file_that_does_not_compile_is_refused_with_its_line() {
    let text = "syntax = \"proto3\";\nmessage M { Missing a = 1; }";
    let error = Schema::compile(definition(Format::Protobuf, text, &[]))
        .err()
        .unwrap();
    assert!(error.to_string().starts_with("schema:2:"), "{error}");
}

#[test]
fn text_that_spells_out_a_maps_entry_has_a_map_and_counts_the_entry() {
    let text = r#"syntax = "proto3"; package p;
        message A {
          repeated .p.A.LabelsEntry labels = 1;
          message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }
          message B {}
        }"#;
    let codec = compile(Format::Protobuf, text, &[]);
    let json = r#"{"labels":{"a":"b"}}"#;
    assert_eq!(normalised(&codec, json), json);
    let nested = Codec::read_framing(codec.schema, &mut &b"\x04\x00\x02"[..]).unwrap();
    assert_eq!(nested.name(), Some("p.A.B"));
}

#[test]
fn an_unknown_field_cannot_pass_for_one_of_another_schema() {
    let json = decode(&proto("int32 amount = 2;"), b"\x10\x64\x18\x07").unwrap();
    assert_eq!(
        encode(&proto("int32 amount = 3;"), &json).unwrap_err(),
        "field `@unknown`: it holds a field 3, which in this schema is `amount`"
    );
}

#[test]
fn a_file_that_would_overflow_the_parsers_stack_is_refused() {
    let value = format!("{}{}", "a{/* } */ s:'}'".repeat(2000), "}".repeat(2000));
    let text = format!("syntax = \"proto3\"; option (o) = {{{value}}};");
    let error = Schema::compile(definition(Format::Protobuf, &text, &[]))
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("nested more than 100 deep"),
        "{error}"
    );
    proto(&"// a < b, {\n".repeat(200));
}
