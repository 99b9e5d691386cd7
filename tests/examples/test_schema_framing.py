"""What Confluent's serializers write is decoded, and what is encoded they read."""

import io
import json
from dataclasses import replace

import fastavro
from formats import AVRO, FORMATS, JSON, PROTOBUF, message_class, to_dict
from google.protobuf.message_factory import GetMessageClass
from schema_harness import ADA, BOTH, COPY, MASK, MASKED, VALUE, Record, SchemaTest, compact, guid_header, order, prefix

IN_HEADERS = {"key": {"id_in": "header"}, "value": {"id_in": "header"}}
TRACE = ("trace", b"abc")
# Confluent's Avro deserializer refuses fewer than 6 bytes, even where the id is in a header.
KEY = {"id": "order-7"}


def key_schema(format):
    return format.record("OrderKey", id=str)


class Framing(SchemaTest):
    def inputs(self, job, format):
        """One with the ids in prefixes, and one with the GUIDs in headers."""
        key = (key_schema(format), KEY)
        records = [self.serialize(job.input, order(format), ADA, key, in_header) for in_header in (False, True)]
        return [replace(record, headers=[TRACE, *record.headers]) for record in records]

    def register_outputs(self, job, format):
        key = key_schema(format).register(self.registry, f"{job.output}-key")
        return key, order(format).register(self.registry, f"{job.output}-value")

    def test_without_encode_keys_and_values_go_out_as_json(self):
        jobs = {format: self.subscribe(format.name, decode=BOTH, **COPY) for format in FORMATS}
        for format, job in jobs.items():
            self.send(job.input, *self.inputs(job, format))
        value_only = self.subscribe("value-only", decode=VALUE, **COPY)
        sent = self.inputs(value_only, AVRO)
        self.send(value_only.input, *sent)
        self.run_node()

        for format, job in jobs.items():
            with self.subTest(format.name):
                seen = [(json.loads(each.key), each.json(), each.headers) for each in self.outputs(job)]
                self.assertEqual(seen, [(KEY, ADA, [TRACE])] * 2)
        seen = [(each.key, each.json(), each.headers) for each in self.outputs(value_only)]
        self.assertEqual(seen, [(each.key, ADA, each.headers[:2]) for each in sent])

    def test_json_is_encoded_with_the_id_in_a_prefix_or_the_guid_in_a_header(self):
        cases = []
        for format in FORMATS:
            for in_header, encode in [(False, BOTH), (True, IN_HEADERS)]:
                job = self.subscribe(f"{format.name}-{len(cases)}", encode=encode, **COPY)
                expected = self.serialize(job.output, order(format), ADA, (key_schema(format), KEY), in_header)
                self.send(job.input, Record(compact(ADA).encode(), compact(KEY).encode()))
                cases.append((format, job, expected))
        self.run_node()

        for format, job, expected in cases:
            with self.subTest(job.name):
                [output] = self.outputs(job)
                self.assertEqual(self.deserialize(job.output, key_schema(format), output, "key"), KEY)
                self.assertEqual(self.deserialize(job.output, order(format), output), ADA)
                self.assertEqual(output, expected)

    def test_a_changed_value_is_encoded_again_and_tombstones_stay(self):
        cases = []
        for format in FORMATS:
            job = self.subscribe(format.name, decode=BOTH, encode=BOTH, **MASK)
            sent = self.inputs(job, format)
            self.send(job.input, *sent, Record(None, sent[0].key), Record(sent[0].value))
            cases.append((format, job, sent, *self.register_outputs(job, format)))
        self.run_node()

        for format, job, sent, key_version, version in cases:
            with self.subTest(format.name):
                prefixed, headed, tombstone, keyless = self.outputs(job)
                for output in (prefixed, headed, keyless):
                    self.assert_written_with(output, version)
                    self.assertEqual(self.deserialize(job.output, order(format), output), MASKED)
                self.assertEqual([prefixed.key, headed.key, keyless.key], [sent[0].key, sent[1].key, None])
                self.assertEqual(prefixed.headers, [TRACE])
                self.assertEqual([name for name, _ in headed.headers], ["trace", "__key_schema_id"])
                self.assertEqual(headed.headers[1][1][:17], guid_header(key_version))
                self.assertEqual(tombstone, Record(None, sent[0].key))

    def test_an_unchanged_message_keeps_its_bytes(self):
        # No encoder would write these: a list in two blocks, fields out of order, and loose spacing.
        cases = [
            (AVRO.of_fields("List", [{"name": "n", "type": {"type": "array", "items": "int"}}]), b"", b"\2\2\2\4\0"),
            (order(PROTOBUF), b"\0", b"\x18\1\x08\7"),
            (order(JSON), b"", b'{ "id" :  7 }'),
        ]
        jobs = []
        for schema, indexes, payload in cases:
            job = self.subscribe(schema.format.name, decode=VALUE, encode=VALUE, **COPY)
            version = schema.register(self.registry, f"{job.output}-value")
            header = ("__value_schema_id", guid_header(version) + indexes)
            sent = [Record(prefix(version["id"]) + indexes + payload), Record(payload, b"k", [header, TRACE])]
            self.send(job.input, *sent)
            jobs.append((job, sent))
        self.run_node()

        for job, sent in jobs:
            with self.subTest(job.name):
                self.assertEqual(self.outputs(job), sent)

    def test_each_format_converts_to_each_other(self):
        cases = []
        for target in FORMATS:
            job = self.subscribe(target.name, decode=BOTH, encode=BOTH, **COPY)
            self.register_outputs(job, target)
            for source in FORMATS:
                self.send(job.input, *self.inputs(job, source))
            cases.append((job, target))
        self.run_node()

        for job, target in cases:
            with self.subTest(job.name):
                self.assertEqual(self.output_values(job, order(target)), [ADA] * 6)
                keys = [self.deserialize(job.output, key_schema(target), each, "key") for each in self.outputs(job)]
                self.assertEqual(keys, [KEY] * 6)

    def test_references_nest(self):
        value = {"id": 1, "customer": {"email": "ada@example.com", "address": {"city": "Oslo", "zip": 150}}}
        masked = {"id": 1, "customer": {**value["customer"], "email": "***"}}

        def invoice(format):
            customer = format.record("Customer", email=str, address=format.record("Address", city=str, zip=int))
            return format.record("Invoice", id=int, customer=customer)

        jobs = {format: self.subscribe(format.name, decode=VALUE, encode=VALUE, **MASK) for format in FORMATS}
        for format, job in jobs.items():
            invoice(format).register(self.registry, f"{job.output}-value")
            self.send_values(job, invoice(format), value)
        misfit = self.subscribe("misfit", encode={"value": {"subject": f"{jobs[JSON].output}-value"}}, **COPY)
        self.send(misfit.input, Record.of_json({"customer": {"address": {"zip": "none"}}}))
        # A real registry returns Protobuf as text, whatever was posted.
        text = self.subscribe("text", decode=VALUE, encode=VALUE, **MASK)
        version = invoice(PROTOBUF).register(self.registry, f"{text.output}-value", as_text=True)
        message = message_class(invoice(PROTOBUF))
        framing = prefix(version["id"]) + b"\0"
        self.send(text.input, Record(framing + message(**value).SerializeToString()))
        self.run_node()

        for format, job in jobs.items():
            with self.subTest(format.name):
                self.assertEqual(self.output_values(job, invoice(format)), [masked])
        self.assertEqual(self.outputs(text), [Record(framing + message(**masked).SerializeToString())])
        [letter] = self.read(misfit.dead_letter)
        self.assertIn("customer.address.zip", letter.error())

    def test_protobuf_indexes_name_later_and_nested_messages(self):
        self.assert_indexes_agree("int32 other = 1;")

    def test_protobuf_indexes_count_map_entries_as_confluent_does(self):
        self.assert_indexes_agree("map<string, string> labels = 1;")

    def assert_indexes_agree(self, first_field):
        body = f"""
            message First {{ string email = 1; }}
            message Second {{
              {first_field}
              message Unused {{}}
              message Inner {{ message Deep {{ int32 id = 1; string email = 2; }} bool paid = 1; string email = 2; }}
              string email = 2;
            }}"""
        values = {
            "First": {},
            "Second": {},
            "Second.Inner": {"paid": True},
            "Second.Inner.Deep": {"id": 7},
        }
        file = PROTOBUF.of_body("First", body)
        pool = message_class(file).DESCRIPTOR.file.pool

        def record(topic, name, email, in_header=False):
            message = GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))(**values[name], email=email)
            return self.serialize(topic, file, message, in_header=in_header)

        cases = []
        for in_header, encode in [(False, VALUE), (True, {"value": {"id_in": "header"}})]:
            job = self.subscribe(f"same-{len(cases)}", decode=VALUE, encode=encode, **MASK)
            self.send(job.input, *(record(job.input, name, "ada@example.com", in_header) for name in values))
            cases.append((job, [record(job.output, name, "***", in_header) for name in values]))
        for name, target in [("Second.Inner.Deep", {"record": "shop.Second.Inner.Deep"}), ("First", "registry")]:
            job = self.subscribe(f"json-{len(cases)}", encode={"value": target}, **COPY)
            self.send(job.input, Record.of_json({**values[name], "email": "a"}))
            cases.append((job, [record(job.output, name, "a")]))
        self.run_node()

        for job, expected in cases:
            with self.subTest(job.name):
                self.assertEqual(self.outputs(job), expected)

    def test_files_give_bare_payloads(self):
        def through(name, file, payload):
            job = self.subscribe(name, decode={"value": file}, encode={"value": file}, **MASK)
            self.send(job.input, Record(payload))
            return job

        avro_schema = json.loads(order(AVRO).text)
        payload = io.BytesIO()
        fastavro.schemaless_writer(payload, avro_schema, ADA)
        avro = through("avro", order(AVRO).save(self.folder), payload.getvalue())
        plain = through("json", order(JSON).save(self.folder), json.dumps(ADA).encode())
        # It is in shop/, and so finds its import in the folder above.
        body = 'import "shop/order.proto"; message Other {} message Invoice { Order order = 1; }'
        invoice = PROTOBUF.of_body("Invoice", body, order(PROTOBUF))
        payload = message_class(invoice)(order=ADA).SerializeToString()
        protobuf = through("protobuf", f"{invoice.save(self.folder)}#shop.Invoice", payload)
        proxy = self.proxy()
        self.run_node(url=proxy.url)

        values = [fastavro.schemaless_reader(io.BytesIO(each.value), avro_schema) for each in self.outputs(avro)]
        self.assertEqual(values, [MASKED])
        self.assertEqual([each.json() for each in self.outputs(plain)], [MASKED])
        values = [to_dict(message_class(invoice).FromString(each.value)) for each in self.outputs(protobuf)]
        self.assertEqual(values, [{"order": MASKED}])
