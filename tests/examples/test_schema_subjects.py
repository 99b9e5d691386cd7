"""Which subject and version an output gets, and what is registered."""

import json

from formats import AVRO, FORMATS, JSON, PROTOBUF, Schema, message_class
from schema_harness import ADA, COPY, MASK, MASKED, VALUE, Record, SchemaTest, order, prefix

NOTED = {**ADA, "note": "fragile"}
FOLLOW_INPUT = {"value": {"schema": "input", "register": True}}


def with_default_note(format):
    """JSON Schema only validates, so it fills in nothing."""
    return ADA if format is JSON else {**ADA, "note": ""}


class Subjects(SchemaTest):
    def test_each_strategy_finds_its_subject(self):
        cases = []
        for format in FORMATS:
            name = f"{format.name.title()}Order"
            schema = format.record(name, id=int, email=str, paid=bool)
            strategies = {
                "topic": ({"strategy": "topic"}, "{topic}-value"),
                "record": ({"strategy": "record"}, schema.name),
                "both": ({"strategy": "topic-record"}, f"{{topic}}-{schema.name}"),
                "named": ({"subject": f"a/b {format.name}"}, f"a/b {format.name}"),
            }
            for label, (target, subject) in strategies.items():
                job = self.subscribe(f"{format.name}-{label}", decode=VALUE, encode={"value": target}, **COPY)
                # The further field gives each subject an id of its own.
                own = format.record(name, id=int, email=str, paid=bool, **{label: str})
                version = own.register(self.registry, subject.format(topic=job.output))
                self.send_values(job, schema, ADA)
                cases.append((job, own, version, ADA if format is JSON else {**ADA, label: ""}))
        job = self.subscribe("given", encode={"value": {"strategy": "record", "record": "shop.Order"}}, **COPY)
        self.send(job.input, Record.of_json(ADA))
        cases.append((job, order(AVRO), order(AVRO).register(self.registry, "shop.Order"), ADA))
        subjects = self.registry.subjects()
        self.run_node()

        for job, schema, version, expected in cases:
            with self.subTest(job.name):
                [output] = self.outputs(job)
                self.assert_written_with(output, version)
                self.assertEqual(self.deserialize(job.output, schema, output), expected)
        self.assertEqual(self.registry.subjects(), subjects)

    def test_routed_outputs_get_the_subject_of_their_own_topic(self):
        paid, unpaid = f"{self.name}.paid-true", f"{self.name}.paid-false"
        self.create_topics(paid, unpaid)
        route = {"handler": "builtin:route", "settings": {"routes": [{"topic": f"{self.name}.paid-{{paid}}"}]}}
        job = self.subscribe("route", decode=VALUE, encode=VALUE, allow={"topics": [paid, unpaid]}, **route)
        values = [{**ADA, "id": number, "paid": number % 2 == 0} for number in range(1, 7)]
        self.send_values(job, order(AVRO), *values)
        expected = {
            paid: [self.serialize(paid, order(PROTOBUF), value) for value in values[1::2]],
            unpaid: [self.serialize(unpaid, order(AVRO, note=str), value) for value in values[::2]],
        }
        self.run_node()

        self.assertEqual({topic: self.read(topic) for topic in expected}, expected)

    def test_old_and_new_messages_meet_the_latest_or_a_pinned_version(self):
        def job_of(format, label, **keys):
            job = self.subscribe(f"{format.name}-{label}", decode=VALUE, **keys, **COPY)
            for schema, value in [(order(format), ADA), (order(format, note=str), NOTED)]:
                self.send_values(job, schema, value)
                schema.register(self.registry, f"{job.output}-value")
            return job

        pinned = {"value": {"version": 1}}
        cases = [
            (
                format,
                job_of(format, "json"),
                job_of(format, "latest", encode=VALUE),
                job_of(format, "pinned", encode=pinned),
            )
            for format in FORMATS
        ]
        dropping = {
            each: job_of(each, "drop", encode={**pinned, "unknown_fields": "drop"}) for each in (AVRO, PROTOBUF)
        }
        self.run_node()

        for format, as_json, latest, first in cases:
            with self.subTest(format.name):
                self.assertEqual([each.json() for each in self.outputs(as_json)], [ADA, NOTED])
                values = self.output_values(latest, order(format, note=str))
                self.assertEqual(values, [with_default_note(format), NOTED])
                for output in self.outputs(latest):
                    self.assert_written_with(output, self.registry.version(f"{latest.output}-value", 2))
                [output], [letter] = self.read(first.output), self.read(first.dead_letter)
                self.assert_written_with(output, self.registry.version(f"{first.output}-value", 1))
                self.assertEqual(self.deserialize(first.output, order(format), output), ADA)
                self.assertIn("note", letter.error())
        for format, job in dropping.items():
            with self.subTest(job.name):
                self.assertEqual(self.outputs(job), [self.serialize(job.output, order(format), ADA)] * 2)

    def test_avro_takes_aliases_and_defaults_and_widens_numbers(self):
        fields = [
            {"name": "id", "type": "double"},
            {"name": "mail", "type": "string", "aliases": ["email"]},
            {"name": "paid", "type": ["null", "boolean"]},
            {"name": "currency", "type": "string", "default": "EUR"},
        ]
        job = self.subscribe("avro", decode=VALUE, encode=VALUE, **COPY)
        self.send_values(job, order(AVRO), ADA)
        value = {"id": 7.0, "mail": "ada@example.com", "paid": True, "currency": "EUR"}
        expected = self.serialize(job.output, AVRO.of_fields("Order", fields), value)
        self.run_node()

        self.assertEqual(self.outputs(job), [expected])

    def test_the_latest_version_is_followed_after_the_refresh(self):
        job = self.subscribe("avro", decode=VALUE, encode=VALUE, **COPY)
        first = order(AVRO).register(self.registry, f"{job.output}-value")
        self.send_values(job, order(AVRO), ADA)
        self.start_node(refresh="1s")
        self.until_count(job.output, 1)
        second = order(AVRO, note=str).register(self.registry, f"{job.output}-value")

        def newest_output():
            self.send_values(job, order(AVRO), ADA)
            self.until_count(job.output, self.count(job.input))
            return self.outputs(job)[-1]

        self.until("the second version", lambda: newest_output().value.startswith(prefix(second["id"])))
        self.assert_written_with(self.outputs(job)[0], first)
        values = self.output_values(job, order(AVRO))
        self.assertEqual([values[0], values[-1]], [ADA, with_default_note(AVRO)])

    def test_an_output_that_fits_only_a_new_version_finds_it_at_once(self):
        jobs = {format: self.subscribe(format.name, decode=VALUE, encode=VALUE, **COPY) for format in FORMATS}
        self.start_node(refresh="1h")

        def until_handled(job):
            self.until("its end", lambda: self.count(job.output) + self.count(job.dead_letter) == self.count(job.input))

        for format, job in jobs.items():
            for schema, value in [(order(format), ADA), (order(format, note=str), NOTED)]:
                schema.register(self.registry, f"{job.output}-value")
                self.send_values(job, schema, value)
                until_handled(job)

        for format, job in jobs.items():
            with self.subTest(format.name):
                _, output = self.outputs(job)
                self.assert_written_with(output, self.registry.version(f"{job.output}-value", 2))
                self.assertEqual(self.deserialize(job.output, order(format, note=str), output), NOTED)

    def test_a_missing_subject_is_waited_for_and_not_registered(self):
        targets = {
            "latest": "registry",
            "pinned": {"version": 1},
            "input": {"schema": "input"},
            "file": {"schema": order(AVRO).save(self.folder)},
        }
        jobs = [self.subscribe(name, decode=VALUE, encode={"value": each}, **MASK) for name, each in targets.items()]
        for job in jobs:
            self.send_values(job, order(AVRO), ADA)
        subjects = self.registry.subjects()
        node = self.start_node("--until-end")
        for job in jobs:
            self.until_logged(node, f"the subject {job.output}-value")
        self.assertEqual(self.registry.subjects(), subjects)

        for job in jobs:
            self.assertEqual(self.outputs(job), [])
            order(AVRO).register(self.registry, f"{job.output}-value")
        self.assert_succeeds(node)
        for job in jobs:
            self.assertEqual(self.output_values(job, order(AVRO)), [MASKED])

    def test_the_inputs_schemas_are_registered_with_their_references(self):
        cases = []
        for format in FORMATS:
            job = self.subscribe(format.name, decode=VALUE, encode=FOLLOW_INPUT, **MASK)
            newer = order(format, address=format.record("Address", city=str))
            self.send_values(job, order(format), ADA)
            self.send_values(job, newer, {**ADA, "address": {"city": "Oslo"}})
            cases.append((format, job, newer))
        subjects = self.registry.subjects()
        self.run_node()

        self.assertCountEqual(self.registry.subjects(), [*subjects, *(f"{job.output}-value" for _, job, _ in cases)])
        for format, job, newer in cases:
            with self.subTest(format.name):
                self.assertEqual(self.registry.versions(f"{job.output}-value"), [1, 2])
                self.assertEqual(self.output_values(job, newer), [MASKED, {**MASKED, "address": {"city": "Oslo"}}])
                for version, output in enumerate(self.outputs(job), 1):
                    self.assert_written_with(output, self.registry.version(f"{job.input}-value", version))

    def test_files_are_registered_and_a_protos_imports_under_their_own_names(self):
        def job_of(schema, value):
            target = {"schema": schema.save(self.folder), "register": True}
            job = self.subscribe(schema.format.name, encode={"value": target}, **COPY)
            self.send(job.input, Record.of_json(value))
            return job

        def fetched(name, version):
            """Made of nothing but what the registry has."""
            imports = [
                fetched(each["name"].removesuffix(".proto"), self.registry.version(each["subject"], each["version"]))
                for each in version.get("references", [])
            ]
            return Schema(PROTOBUF, name, version["schema"], tuple(imports))

        jobs = {format: job_of(order(format), ADA) for format in (AVRO, JSON)}
        body = """import "shop/address.proto"; import "google/type/date.proto";
            message Customer { Address address = 1; google.type.Date born = 2; }"""
        customer = PROTOBUF.of_body("Customer", body, PROTOBUF.record("Address", city=str))
        value = {"customer": {"address": {"city": "Oslo"}, "born": {"year": 1815}}}
        protobuf = job_of(PROTOBUF.record("Invoice", customer=customer), value)
        self.run_node()

        own = [f"{job.output}-value" for job in [*jobs.values(), protobuf]]
        self.assertCountEqual(self.registry.subjects(), [*own, "shop/address.proto", "shop/customer.proto"])
        for format, job in jobs.items():
            schema = self.registry.version(f"{job.output}-value")["schema"]
            self.assertEqual(json.loads(schema), json.loads(order(format).text))
            self.assertEqual(self.output_values(job, order(format)), [ADA])
        version = self.registry.version(f"{protobuf.output}-value")
        payload = message_class(fetched("shop.Invoice", version))(**value).SerializeToString()
        self.assertEqual(self.outputs(protobuf), [Record(prefix(version["id"]) + b"\0" + payload)])
