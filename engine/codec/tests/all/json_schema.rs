use wasmill_codec::{Codec, Format, Schema};

use crate::{compile, decode, definition, encode};

const ITEM: &str = r#"{"properties":{"price":{"type":"number"}},"required":["sku"]}"#;

#[test]
fn an_output_is_validated_through_references_and_keeps_its_text() {
    for id in ["", r#""$id":"https://example.com/shop/order.json","#] {
        let order = format!(
            r#"{{{id}"title":"Order","properties":{{"items":{{"items":{{"$ref":"item.json"}}}}}},"additionalProperties":false}}"#
        );
        let codec = compile(Format::JsonSchema, &order, &[("item.json", ITEM)]);
        let json = r#"{ "items": [{"sku": 89490200001234567890123, "price": 19.90}] }"#;
        assert_eq!(encode(&codec, json).unwrap(), json.as_bytes());
        for (json, error) in [
            (
                r#"{"items":[{"sku":1,"price":"secret"}]}"#,
                r#"field `items[0].price`: the value is not of type "number""#,
            ),
            (r#"{"items":[{}]}"#, "field `items[0].sku`: it is missing"),
            (
                r#"{"colour":1}"#,
                "field `colour`: the schema has no such field",
            ),
        ] {
            assert_eq!(encode(&codec, json).unwrap_err(), error);
        }
    }
}

#[test]
fn a_reference_is_never_fetched_and_decoding_needs_only_json() {
    let text = r#"{"$ref":"http://127.0.0.1:1/item.json"}"#;
    let schema = Schema::compile(definition(Format::JsonSchema, text, &[])).unwrap();
    let error = Codec::new(schema.clone(), None).err().unwrap();
    assert!(
        error
            .to_string()
            .contains("not among the schema's references"),
        "{error}"
    );
    let codec = Codec::read_framing(schema, &mut &[][..]).unwrap();
    assert_eq!(decode(&codec, b"[1.0]").unwrap(), "[1.0]");
    assert!(decode(&codec, b"[1.0").unwrap_err().contains("not JSON"));
}

#[test]
fn validation_that_would_take_exponential_time_is_cut_short() {
    let branch = |tag| {
        format!(
            r##"{{"properties":{{"c":{{"$ref":"#"}},"k":{{"const":{tag}}}}},"required":["k"]}}"##
        )
    };
    let schema = format!(r#"{{"anyOf":[{}]}}"#, [1, 2, 3].map(branch).join(","));
    let codec = compile(Format::JsonSchema, &schema, &[]);
    let nested = |depth| {
        format!(
            "{}{{}}{}",
            r#"{"c":"#.repeat(depth),
            r#","k":3}"#.repeat(depth)
        )
    };
    assert!(encode(&codec, &nested(3)).unwrap_err().contains("anyOf"));
    assert_eq!(
        encode(&codec, &nested(40)).unwrap_err(),
        "it takes too many tries to match with its schema"
    );
}

#[test]
fn a_chain_of_references_that_would_overflow_the_stack_is_refused() {
    let link = |index| {
        format!(
            r##""{index}":{{"allOf":[{{"$ref":"#/definitions/{}"}}]}},"##,
            index + 1
        )
    };
    let links = String::from_iter((0..20_000).map(link));
    let text = format!(r##"{{"$ref":"#/definitions/0","definitions":{{{links}"20000":{{}}}}}}"##);
    let schema = Schema::compile(definition(Format::JsonSchema, &text, &[])).unwrap();
    let error = Codec::new(schema, None).err().unwrap();
    assert_eq!(error.to_string(), "it uses `$ref` more than 2000 times");
}
