"""The table of docs/reference/schemas.md#the-json-form, in both directions."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from formats import AVRO, JSON, PROTOBUF, Schema, message_class
from schema_harness import COPY, VALUE, Record, SchemaTest, prefix

ABSENT = object()
BIG = 9007199254740993
ID = "123e4567-e89b-12d3-a456-426614174000"
LOCAL = datetime(2026, 1, 31, 12, 30, 0, 250_000)
MOMENT = LOCAL.replace(tzinfo=UTC)
MILLIS = 1769862600250


@dataclass
class Row:
    type: Any
    # What Confluent's serializer is given, and what a handler sees of it.
    value: Any
    json: Any
    also_taken: tuple[Any, ...] = ()


def logical(stored: str, name: str, /, **more: Any) -> dict[str, Any]:
    return {"type": stored, "logicalType": name, **more}


def avro_record(name: str) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": "n", "type": "int"}]}


AVRO_ROWS = {
    "a_record": Row(avro_record("Line"), {"n": 1}, {"n": 1}),
    "long": Row("long", BIG, BIG, (str(BIG),)),
    "least_long": Row("long", -(2**63), -(2**63)),
    "int": Row("int", 5, 5, (5.0, "5")),
    "float": Row("float", 1.5, 1.5),
    "nan": Row("double", math.nan, "NaN"),
    "infinity": Row("float", math.inf, "Infinity"),
    "minus_infinity": Row("double", -math.inf, "-Infinity"),
    "decimal": Row(logical("bytes", "decimal", precision=6, scale=2), Decimal("19.90"), "19.90", (19.9,)),
    "fixed_decimal": Row(
        logical("fixed", "decimal", name="D", size=4, precision=6, scale=2), Decimal("-0.05"), "-0.05"
    ),
    "bytes": Row("bytes", b"\xde\xad", "3q0=", ("3q0",)),
    "fixed": Row({"type": "fixed", "name": "Two", "size": 2}, b"\xfb\xff", "+/8=", ("-_8=", "-_8")),
    "uuid": Row(logical("string", "uuid"), UUID(ID), ID),
    "timestamp": Row(
        logical("long", "timestamp-millis"),
        MOMENT,
        "2026-01-31T12:30:00.250Z",
        ("2026-01-31T14:00:00.25+01:30", MILLIS),
    ),
    "micros": Row(logical("long", "timestamp-micros"), MOMENT + timedelta(0, 0, 1), "2026-01-31T12:30:00.250001Z"),
    "local": Row(logical("long", "local-timestamp-millis"), LOCAL, "2026-01-31T12:30:00.250", (MILLIS,)),
    "date": Row(logical("int", "date"), date(2026, 1, 31), "2026-01-31", (20484,)),
    "time": Row(logical("int", "time-millis"), time(12, 30, 0, 250_000), "12:30:00.250", (45_000_250,)),
    "far_future": Row(logical("long", "timestamp-millis"), 2**62, 2**62),
    "other_logical": Row(logical("int", "shoe-size"), 43, 43),
    "enum": Row({"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}, "PAID", "PAID"),
    "array": Row({"type": "array", "items": "string"}, ["a", 'é"\n'], ["a", 'é"\n']),
    "map": Row({"type": "map", "values": "int"}, {"a": 1}, {"a": 1}),
    "null": Row(["null", "string"], None, None, (ABSENT,)),
    "text": Row(["null", "string"], "text", "text", ({"string": "text"},)),
    "narrow": Row(["long", "int"], ("int", 5), 5, ({"int": 5},)),
    "wide": Row(["int", "long"], ("long", 5), {"long": 5}),
    "optional_record": Row(["null", avro_record("Note")], {"n": 1}, {"n": 1}),
    "records": Row([avro_record("Cash"), avro_record("Card")], ("shop.Card", {"n": 1}), {"shop.Card": {"n": 1}}),
}

PROTOBUF_IMPORTS = [
    *(f"google/protobuf/{name}" for name in ("duration", "struct", "timestamp", "wrappers")),
    *(f"google/type/{name}" for name in ("dayofweek", "money")),
    "confluent/type/decimal",
]
PROTOBUF_ROWS = {
    "message": Row("Line", {"unit_price": 1}, {"unit_price": 1}, ({"unitPrice": 1},)),
    "long": Row("int64", BIG, BIG, (str(BIG),)),
    "unsigned": Row("uint64", 2**64 - 1, 2**64 - 1),
    "zigzag": Row("sint32", -5, -5, (-5.0, "-5")),
    "fixed": Row("sfixed64", -BIG, -BIG),
    "float": Row("float", 1.5, 1.5),
    "nan": Row("double", math.nan, "NaN"),
    "infinity": Row("float", math.inf, "Infinity"),
    "minus_infinity": Row("double", -math.inf, "-Infinity"),
    "decimal": Row("confluent.type.Decimal", {"value": (1990).to_bytes(2), "precision": 4, "scale": 2}, "19.90"),
    "bytes": Row("bytes", b"\xfb\xff", "+/8=", ("-_8=", "-_8")),
    "timestamp": Row(
        "google.protobuf.Timestamp", MOMENT, "2026-01-31T12:30:00.250Z", ("2026-01-31T14:00:00.25+01:30",)
    ),
    "far_future": Row("google.protobuf.Timestamp", {"seconds": 2**40, "nanos": 1}, {"seconds": 2**40, "nanos": 1}),
    "duration": Row("google.protobuf.Duration", timedelta(seconds=1.5), "1.500s"),
    "enum": Row("State", 1, "PAID", (1,)),
    "nameless_enum": Row("State", 9, 9),
    "list": Row("repeated int32", [1, -2], [1, -2]),
    "by_number": Row("map<int64, string>", {-1: "a"}, {"-1": "a"}),
    "by_boolean": Row("map<bool, Line>", {True: {"unit_price": 2}}, {"true": {"unit_price": 2}}),
    "unset_number": Row("int32", None, 0, (None, ABSENT)),
    "unset_string": Row("string", None, "", (None,)),
    "unset_list": Row("repeated string", None, [], (None,)),
    "unset_message": Row("Line", None, ABSENT, (None,)),
    "unset_optional": Row("optional int32", None, ABSENT, (None,)),
    "zero_optional": Row("optional int32", 0, 0),
    "choice": Row("Choice", {"b": 0}, {"b": 0}),
    "wrapper": Row("google.protobuf.Int64Value", {"value": BIG}, BIG),
    "struct": Row("google.protobuf.Struct", {"a": [1.5, None, True]}, {"a": [1.5, None, True]}),
    "value": Row("google.protobuf.Value", {"string_value": "a"}, "a"),
    "values": Row("google.protobuf.ListValue", ["a", 2.5], ["a", 2.5]),
    "day": Row("google.type.DayOfWeek", 5, "FRIDAY"),
    "money": Row(
        "google.type.Money", {"currency_code": "EUR", "units": 3}, {"currency_code": "EUR", "units": 3, "nanos": 0}
    ),
}


def present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not ABSENT}


class JsonForm(SchemaTest):
    def assert_both_ways(self, schema: Schema, rows: dict[str, Row]) -> None:
        """Every spelling must give the very bytes that Confluent's serializer writes."""
        form = {name: row.json for name, row in rows.items()}
        spellings = [("all", form)]
        spellings += [
            (f"{name}: {each}", {**form, name: each}) for name, row in rows.items() for each in row.also_taken
        ]
        decode, encode = self.subscribe("decode", decode=VALUE, **COPY), self.subscribe("encode", encode=VALUE, **COPY)
        [written] = self.send_values(decode, schema, {name: row.value for name, row in rows.items()})
        schema.register(self.registry, f"{encode.output}-value")
        self.send(encode.input, *(Record.of_json(present(fields)) for _, fields in spellings))
        self.run_node()

        with self.subTest("decode"):
            self.assertEqual([each.json() for each in self.outputs(decode)], [present(form)])
        for (label, _), output in zip(spellings, self.outputs(encode), strict=True):
            self.assertEqual(output.value.hex(" "), written.value.hex(" "), label)

    def test_avro(self):
        fields = [{"name": name, "type": row.type} for name, row in AVRO_ROWS.items()]
        self.assert_both_ways(AVRO.of_fields("All", fields), AVRO_ROWS)

    def test_protobuf(self):
        imports = "".join(f'import "{name}.proto";' for name in PROTOBUF_IMPORTS)
        fields = "".join(
            f"{row.type} {name} = {number};" for number, (name, row) in enumerate(PROTOBUF_ROWS.items(), 1)
        )
        body = f"""{imports}
            message All {{ {fields} }}
            message Line {{ int32 unit_price = 1; }}
            message Choice {{ oneof kind {{ string a = 1; int32 b = 2; }} }}
            enum State {{ NEW = 0; PAID = 1; }}"""
        self.assert_both_ways(PROTOBUF.of_body("All", body), PROTOBUF_ROWS)

    def test_a_decimal_is_never_rounded(self):
        job = self.subscribe("avro", encode=VALUE, **COPY)
        schema = AVRO.of_fields("Price", [{"name": "price", "type": AVRO_ROWS["decimal"].type}])
        schema.register(self.registry, f"{job.output}-value")
        self.send(job.input, *(Record.of_json({"price": each}) for each in ("19.901", "10000.00", "9999.99")))
        self.run_node()

        values = [self.deserialize(job.output, schema, each) for each in self.read(job.output)]
        self.assertEqual(values, [{"price": Decimal("9999.99")}])
        self.assertEqual(["field `price`" in each.error() for each in self.read(job.dead_letter)], [True, True])

    def test_protobuf_fields_that_the_schema_lacks_survive(self):
        older, newer = PROTOBUF.record("User", email=str), PROTOBUF.record("User", email=str, age=int)
        mask = {"handler": "builtin:redact", "settings": {"mask": ["email"]}}
        seen = self.subscribe("seen", decode=VALUE, **mask)
        kept = self.subscribe("kept", decode=VALUE, encode=VALUE, **mask)
        framing = prefix(older.register(self.registry, f"{kept.output}-value")["id"]) + b"\0"
        for job in (seen, kept):
            self.send(job.input, Record(framing + message_class(newer)(email="a", age=36).SerializeToString()))
        self.run_node()

        self.assertEqual([each.json() for each in self.outputs(seen)], [{"email": "***", "@unknown": "ECQ="}])
        self.assertEqual(self.output_values(kept, newer), [{"email": "***", "age": 36}])

    def test_confluents_own_imports_need_no_reference(self):
        old_path = PROTOBUF.of_body(
            "Old", 'import "confluent/types/decimal.proto"; message Old { confluent.type.Decimal n = 1; }'
        )
        cases = {
            "Meta": (
                """import "confluent/meta.proto"; message Meta {
                  string a = 1 [(confluent.field_meta) = { tags: ["PII"], rules: [{ name: "n", expr: "true" }] }]; }""",
                {"a": "b"},
                {"a": "b"},
            ),
            "Open": (
                'import "confluent/type/variant.proto"; message Open { confluent.type.Variant a = 1; }',
                {"a": {"metadata": b"\1\0\0", "value": b"\0"}},
                {"a": {"metadata": "AQAA", "value": "AA=="}},
            ),
            "Both": (
                """import "confluent/type/decimal.proto"; import "shop/old.proto";
                  message Both { confluent.type.Decimal n = 1; Old old = 2; }""",
                {"n": {"value": b"\x0f", "scale": 1}, "old": {"n": {"value": b"\xff"}}},
                {"n": "1.5", "old": {"n": "-1"}},
            ),
        }
        jobs = []
        for name, (body, value, expected) in cases.items():
            schema = PROTOBUF.of_body(name, body, *([old_path] if old_path.file in body else []))
            job = self.subscribe(name.lower(), decode=VALUE, **COPY)
            [record] = self.send_values(job, schema, value)
            as_text = schema.register(self.registry, "text", as_text=True)
            self.send(job.input, Record(prefix(as_text["id"]) + record.value[5:]))
            jobs.append((job, expected))
        self.run_node()

        for job, expected in jobs:
            with self.subTest(job.name):
                self.assertEqual([each.json() for each in self.outputs(job)], [expected] * 2)

    def test_json_schema_validates_only_outputs_and_by_the_draft_that_is_named(self):
        # Draft 7 does not know this keyword.
        rule = {"dependentRequired": {"card": ["expiry"]}}
        named = {"$schema": "https://json-schema.org/draft/2020-12/schema", **rule}
        payload = b'{"card":  1.10, "n": 9007199254740993}'
        decode = self.subscribe("decode", decode=VALUE, **COPY)
        draft_7, draft_2020 = (self.subscribe(name, encode=VALUE, **COPY) for name in ("draft-7", "draft-2020"))
        lax = Schema(JSON, "lax", json.dumps(rule)).register(self.registry, f"{draft_7.output}-value")
        strict = Schema(JSON, "strict", json.dumps(named)).register(self.registry, f"{draft_2020.output}-value")
        self.send(decode.input, Record(prefix(strict["id"]) + payload))
        self.send(draft_7.input, Record(payload))
        self.send(draft_2020.input, Record(payload))
        self.run_node()

        self.assertEqual(self.outputs(decode), [Record(payload)])
        self.assertEqual(self.outputs(draft_7), [Record(prefix(lax["id"]) + payload)])
        self.assertEqual(self.read(draft_2020.output), [])
        [letter] = self.read(draft_2020.dead_letter)
        self.assertIn("expiry", letter.error())
