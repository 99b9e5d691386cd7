"""A registry in trouble costs no message, and a bad message costs only itself."""

import base64
import json

from formats import AVRO, FORMATS, JSON, PROTOBUF, Schema
from schema_harness import ADA, BOTH, COPY, MASK, MASKED, VALUE, Record, SchemaTest, order, prefix

UNKNOWN = 5000


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Outages(SchemaTest):
    def masking_job(self):
        job = self.subscribe("orders", decode=VALUE, encode=VALUE, **MASK)
        order(AVRO).register(self.registry, f"{job.output}-value")
        self.send_values(job, order(AVRO), *({**ADA, "id": number} for number in range(5)))
        return job

    def assert_all_masked(self, job):
        self.assertEqual(self.output_values(job, order(AVRO)), [{**MASKED, "id": number} for number in range(5)])

    def test_a_registry_that_is_down_or_behind_an_error_page_is_waited_out(self):
        job = self.masking_job()
        proxy = self.proxy()
        node = self.start_node("--until-end", url=proxy.url)
        self.until_logged(node, "cannot be reached")
        proxy.page_status = 503
        proxy.open()
        # After a 404 it asks for the subjects too, to see whether this is a registry at all.
        for status, requests in [(503, 1), (404, 2), (200, 1)]:
            proxy.page_status = status
            enough = len(proxy.requests) + requests
            self.until(f"requests that get {status}", lambda enough=enough: len(proxy.requests) >= enough)
        self.assertEqual(self.outputs(job), [])

        proxy.page_status = None
        self.assert_succeeds(node)
        self.assert_all_masked(job)

    def test_known_schemas_go_on_working_in_an_outage(self):
        job = self.masking_job()
        proxy = self.proxy()
        proxy.open()
        node = self.start_node(url=proxy.url, refresh="1s")
        self.until_count(job.output, 5)
        proxy.page_status = 503

        def has_tried_to_refresh():
            self.send_values(job, order(AVRO), ADA)
            return "cannot be looked up again" in node.log.read_text()

        self.until("a refresh that fails", has_tried_to_refresh)
        self.send_values(job, order(AVRO), ADA)
        count = self.count(job.input)
        self.until_count(job.output, count)
        self.assertEqual(self.output_values(job, order(AVRO))[5:], [MASKED] * (count - 5))

    def assert_login_is_needed(self, wrong, right, secrets):
        job = self.masking_job()
        proxy = self.proxy()
        proxy.open()
        flags = ["--log-level", "debug"]
        locked_out = self.start_node(*flags, url=proxy.url, **wrong)
        self.until_logged(locked_out, "check the credentials")
        status = self.wasmill("status", "--json").stdout
        locked_out.child.terminate()
        self.assert_succeeds(locked_out)
        self.assertEqual(self.outputs(job), [])

        node = self.start_node("--until-end", *flags, url=proxy.url, **right)
        self.assert_succeeds(node)
        self.assert_all_masked(job)
        sent = {request.headers["Authorization"].split()[1] for request in proxy.requests}
        self.assertEqual(len(sent), 2)
        shown = locked_out.log.read_text() + node.log.read_text() + status
        self.assertEqual([secret for secret in [*secrets, *sent] if secret in shown], [])
        return proxy.requests[-1].headers

    def test_basic_authentication(self):
        self.start_registry(
            f"Basic {base64.b64encode(b'key:hunter2').decode()}", {"basic.auth.user.info": "key:hunter2"}
        )
        wrong, right = ({"username": "key", "password": password} for password in ("swordfish", "hunter2"))
        self.assert_login_is_needed(wrong, right, ["swordfish", "hunter2"])

    def test_a_bearer_token(self):
        login = {
            "credentials.source": "STATIC_TOKEN",
            "token": "hunter2",
            "logical.cluster": "c",
            "identity.pool.id": "p",
        }
        self.start_registry("Bearer hunter2", {f"bearer.auth.{key}": value for key, value in login.items()})
        right = {"bearer_token": "hunter2", "headers": {"target-sr-cluster": "lsrc-1"}}
        headers = self.assert_login_is_needed({"bearer_token": "swordfish"}, right, ["swordfish", "hunter2"])
        self.assertEqual(headers["target-sr-cluster"], "lsrc-1")


class BadMessages(SchemaTest):
    def assert_letters(self, job, sent):
        """They have what was sent, byte for byte. Returns their errors."""
        letters = self.read(job.dead_letter)
        own = [[header for header in each.headers if not header[0].startswith("wasmill.")] for each in letters]
        self.assertEqual(
            [Record(each.value, each.key, headers) for each, headers in zip(letters, own, strict=True)], sent
        )
        return [each.error() for each in letters]

    def test_a_payload_that_does_not_decode_is_dead_lettered_as_it_was(self):
        cases = []
        broken = Schema(AVRO, "broken", '{"type": "nonsense"}').register(self.registry, "broken")
        for format in FORMATS:
            job = self.subscribe(format.name, decode=BOTH, **COPY)
            good = self.serialize(job.input, order(format), ADA, (order(format), ADA))
            headed = self.serialize(job.input, order(format), ADA, in_header=True)
            bad = {
                "value does not decode as": Record(good.value[:-3], good.key),
                "key does not decode as": Record(good.value, good.key[:-3]),
                "does not decode": Record(headed.value[:-3], None, headed.headers),
                "value names no schema": Record(json.dumps(ADA).encode()),
                "names no schema": Record(b""),
                "cannot be used": Record(prefix(broken["id"]) + b"\0"),
            }
            self.send(job.input, good, *bad.values(), good)
            cases.append((job, bad))
        self.run_node()

        for job, bad in cases:
            with self.subTest(job.name):
                self.assertEqual([each.json() for each in self.read(job.output)], [ADA, ADA])
                for reason, error in zip(bad, self.assert_letters(job, list(bad.values())), strict=True):
                    self.assertIn(reason, error)
                    self.assertNotIn("ada@", error)

    def test_huge_and_deep_payloads_fail_alone(self):
        def framed(schema, payload):
            return Record(prefix(schema.register(self.registry, "bad")["id"]) + payload)

        def avro(kind, payload):
            return framed(AVRO.of_fields("Node", [{"name": "next", "type": kind}]), payload)

        nested = b""
        for _ in range(5000):
            nested = b"\x0a" + varint(len(nested)) + nested
        node = PROTOBUF.of_body("Node", "message Node { Node next = 1; }")
        huge = varint(2**61)
        bad = [
            avro({"type": "array", "items": "long"}, huge + b"\0"),
            # Nulls take no bytes, so this one is valid.
            avro({"type": "array", "items": "null"}, huge + b"\0"),
            avro("string", huge),
            avro({"type": "bytes", "logicalType": "decimal", "precision": 9}, varint(2 * 513) + b"\1" * 513),
            avro(["null", "Node"], b"\2" * 100_000 + b"\0"),
            framed(node, b"\0\x0a" + huge),
            framed(node, b"\0" + nested),
            framed(node, huge),
        ]
        job = self.subscribe("orders", decode=VALUE, **COPY)
        for number, record in enumerate(bad):
            self.send(job.input, record, self.serialize(job.input, order(AVRO), {**ADA, "id": number}))
        self.run_node()

        offsets = [int(dict(each.headers)["wasmill.offset"]) for each in self.read(job.dead_letter)]
        self.assertEqual(offsets, list(range(0, 2 * len(bad), 2)))
        self.assertEqual([each.json()["id"] for each in self.read(job.output)], list(range(len(bad))))
        self.assert_letters(job, bad)

    def test_an_output_that_does_not_fit_names_the_field_and_not_its_value(self):
        item = {"type": "record", "name": "Item", "fields": [{"name": "price", "type": "int"}]}
        items = {"type": "array", "items": {"properties": {"price": {"type": "integer"}}}}
        schemas = [
            AVRO.of_fields("Order", [{"name": "items", "type": {"type": "array", "items": item}}]),
            PROTOBUF.of_body("Order", "message Order { repeated Item items = 1; } message Item { int32 price = 1; }"),
            Schema(JSON, "shop.Order", json.dumps({"properties": {"items": items}})),
        ]
        good = {"items": [{"price": 1}, {"price": 2}]}
        bad = Record.of_json({"items": [*good["items"], {"price": "hunter2"}]})
        jobs = {schema: self.subscribe(schema.format.name, encode=VALUE, **COPY) for schema in schemas}
        for schema, job in jobs.items():
            schema.register(self.registry, f"{job.output}-value")
            self.send(job.input, bad, Record.of_json(good))
        self.run_node()

        for schema, job in jobs.items():
            with self.subTest(job.name):
                [error] = self.assert_letters(job, [bad])
                self.assertRegex(error, r"^encode: the value does not fit .*field `items\[2\]\.price`")
                self.assertNotIn("hunter2", error)
                self.assertEqual([self.deserialize(job.output, schema, each) for each in self.read(job.output)], [good])

    def test_an_unknown_id_is_rejected_and_can_be_redriven_once_it_is_registered(self):
        job = self.subscribe("orders", decode=VALUE, **COPY)
        record = self.serialize(job.input, order(AVRO), ADA)
        self.start_registry()
        self.send(job.input, record)
        self.start_node()
        self.until_count(job.dead_letter, 1)
        [error] = self.assert_letters(job, [record])
        self.assertIn("names the schema 1, which the registry does not have", error)

        self.assert_written_with(record, order(AVRO).register(self.registry, f"{job.input}-value"))

        # The node remembers the unknown id for a moment, in which a redrive fails again.
        def redrive():
            self.wasmill("dlq", "redrive", job.name)
            return self.count(job.output)

        self.until("a redrive that succeeds", redrive)
        self.assertEqual([each.json() for each in self.read(job.output)], [ADA])

    def flood(self, ids):
        """Returns the times at which the registry was asked for them."""
        job = self.subscribe("orders", decode=VALUE, **COPY)
        self.send(job.input, *(Record(prefix(each) + b"\0") for each in ids))
        self.send_values(job, order(AVRO), ADA)
        proxy = self.proxy()
        proxy.open()
        self.run_node(url=proxy.url)

        self.assertEqual([each.json() for each in self.read(job.output)], [ADA])
        self.assertEqual(self.count(job.dead_letter), len(ids))
        *unknown, known = proxy.requests
        self.assertEqual(known.path, "/schemas/ids/1")
        self.assertEqual({each.path for each in unknown}, {f"/schemas/ids/{each}" for each in ids})
        return [each.received_at for each in unknown]

    def test_a_flood_of_one_unknown_id_makes_a_request_in_two_seconds(self):
        times = self.flood([UNKNOWN] * 2000)
        self.assertLessEqual(len(times), 1 + (times[-1] - times[0]) / 2)

    def test_a_flood_of_many_unknown_ids_makes_twenty_requests_a_second(self):
        times = self.flood(range(UNKNOWN, UNKNOWN + 140))
        self.assertEqual(len(times), 140)
        self.assertLessEqual(len(times), 100 + 20 * (times[-1] - times[0]) + 2)
