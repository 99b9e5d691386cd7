"""The commands and the metrics, on topics that have schemas."""

import base64
import json
import re

from formats import AVRO, FORMATS, PROTOBUF
from harness import fetch
from schema_harness import ADA, BOTH, COPY, MASK, MASKED, VALUE, Record, SchemaTest, compact, order

UNPAID = {**ADA, "id": 8, "paid": False}
PAID_ONLY = {"handler": "builtin:filter", "settings": {"filters": [{"path": "paid", "equals": True}]}}


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def to_base64(data):
    return base64.b64encode(data).decode()


class Tools(SchemaTest):
    def trial(self, job, lines, *flags, code=0):
        """The results of `wasmill test`."""
        arguments = ["test", "--subscription", job.name, "--input", "-", "--json", *flags]
        return json_lines(self.wasmill(*arguments, stdin=lines, code=code).stdout)

    def values_of(self, results):
        self.assertEqual([each["outcome"] for each in results], ["done"] * len(results), results)
        return [output["value"] for each in results for output in each["outputs"]]

    def test_tail_decodes_and_its_json_is_input_for_test_with_no_registry(self):
        job = self.subscribe("orders", decode=BOTH, encode=BOTH, **MASK)
        other = f"{self.name}.other"
        self.create_topics(other)
        sent = [
            self.serialize(job.input, order(format), ADA, (format.record("Key", id=int), {"id": 7}), in_header)
            for format in FORMATS
            for in_header in (False, True)
        ]
        self.send(job.input, *sent)
        self.send(other, sent[0], Record(b"plain"))
        self.write_config()

        shown = self.wasmill("tail", job.input).stdout.splitlines()
        self.assertEqual([json.loads(line) for line in shown[1::2]], [ADA] * 6)
        self.assertRegex(shown[0], r'key \{"id":7\}.*\(Avro shop\.Order, id \d+\)')
        guessed = json_lines(self.wasmill("tail", other, "--json").stdout)
        self.assertEqual([each["value"] for each in guessed], [ADA, "plain"])
        decoded = self.wasmill("tail", job.input, "--json").stdout
        self.assertEqual([(each["key"], each["value"]) for each in json_lines(decoded)], [({"id": 7}, ADA)] * 6)
        raw = self.wasmill("tail", job.input, "--json", "--raw").stdout
        self.assertNotIn("shop.Order", self.wasmill("tail", job.input, "--raw").stdout)
        first = json_lines(raw)[0]
        self.assertEqual(first.get("value_base64") or to_base64(first["value"].encode()), to_base64(sent[0].value))
        with self.subTest("raw"):
            self.assertEqual(self.values_of(self.trial(job, raw)), [MASKED] * 6)

        self.write_config(url=self.proxy().url)
        self.assertEqual(self.values_of(self.trial(job, decoded)), [MASKED] * 6)

    def test_test_checks_outputs_against_a_file_and_if_asked_against_the_registry(self):
        file = order(AVRO).save(self.folder)
        by_registry = self.subscribe("registry", decode=VALUE, encode=VALUE, **COPY)
        by_file = self.subscribe("file", encode={"value": {"schema": file, "register": True}}, **COPY)
        order(AVRO).register(self.registry, f"{by_registry.output}-value")
        binary = self.serialize(by_registry.input, order(PROTOBUF), ADA).value
        subjects = self.registry.subjects()
        self.write_config()
        misfit = {**ADA, "paid": "yes"}
        lines = f"{compact(ADA)}\n{compact(misfit)}\n"

        self.assertEqual(self.values_of(self.trial(by_registry, lines)), [ADA, misfit])
        self.assertEqual(
            self.values_of(self.trial(by_registry, json.dumps({"value_base64": to_base64(binary)}))), [ADA]
        )
        for job, flags in [(by_registry, ["--registry"]), (by_file, []), (by_file, ["--registry"])]:
            with self.subTest(job.name, flags=flags):
                good, bad = self.trial(job, lines, *flags)
                self.assertEqual(self.values_of([good]), [ADA])
                self.assertEqual(bad["outcome"], "fault")
                self.assertIn("field `paid`", bad["reason"])
        self.assertEqual(self.registry.subjects(), subjects)

    def test_replay_decodes_checks_outputs_and_stops_without_the_registry(self):
        job = self.subscribe("orders", decode=VALUE, encode=VALUE, **MASK)
        order(AVRO).register(self.registry, f"{job.output}-value")
        follower = self.subscribe(
            "follower", decode=VALUE, encode={"value": {"schema": "input", "register": True}}, **MASK
        )
        for each in (job, follower):
            self.send_values(each, order(AVRO), ADA, UNPAID)
        subjects = self.registry.subjects()
        self.write_config()

        def replay(job, settings, code):
            return self.wasmill("replay", job.name, "--json", "--settings", json.dumps(settings), code=code)

        report = json.loads(replay(follower, {"mask": ["email"]}, 0).stdout)
        self.assertEqual((report["messages"], report["different_outputs"], report["failed_in_both"]), (2, 0, 0))
        report = json.loads(replay(job, {"mask": ["email"], "mask_with": "x"}, 1).stdout)
        self.assertEqual(report["different_outputs"], 2)
        sides = [report["examples"][0][side] for side in ("configured", "candidate")]
        self.assertEqual(self.values_of(sides), [MASKED, {**ADA, "email": "x"}])
        report = json.loads(replay(job, {"mask": ["paid"]}, 1).stdout)
        self.assertEqual(report["different_outcomes"], 2)
        self.assertIn("field `paid`", report["examples"][0]["candidate"]["reason"])
        self.assertEqual(self.registry.subjects(), subjects)

        self.write_config(url=self.proxy().url)
        stopped = replay(job, {"mask": ["email"]}, 1)
        self.assertEqual(stopped.stdout, "")
        self.assertIn("cannot be reached", stopped.stderr)

    def test_check_compiles_the_files_and_does_not_call_the_registry(self):
        invoice = PROTOBUF.record("Invoice", order=order(PROTOBUF))
        self.subscribe("orders", decode={"value": invoice.save(self.folder)}, encode=VALUE, **COPY)
        proxy = self.proxy()
        proxy.open()
        self.write_config(url=proxy.url)
        self.assertIn("is valid", self.wasmill("check").stdout)
        self.assertEqual(proxy.requests, [])

        (self.folder / order(PROTOBUF).file).unlink()
        self.assertIn("shop/order.proto", self.wasmill("check", code=2).stderr)
        self.subscriptions["orders"] |= {"decode": VALUE, "encode": {"value": {"register": True}}}
        self.write_config()
        self.assertIn("there is no schema to register", self.wasmill("check", code=2).stderr)

    def test_letters_status_and_metrics_show_what_each_step_did(self):
        job = self.subscribe("orders", decode=VALUE, encode=VALUE, steps=[PAID_ONLY, MASK])
        order(AVRO).register(self.registry, f"{job.output}-value")
        [good, *_] = self.send_values(job, order(AVRO), ADA, ADA, UNPAID)
        [misfit] = self.send_values(job, order(AVRO, note=str), {**ADA, "note": "é"})
        self.send(job.input, Record(good.value[:-3]))
        node = self.start_node()
        self.until_count(job.dead_letter, 2)
        self.until_count(job.output, 2)
        self.assertEqual(
            [self.deserialize(job.output, order(AVRO), each) for each in self.read(job.output)], [MASKED] * 2
        )

        with self.subTest("dlq list"):
            letters = json.loads(self.wasmill("dlq", "list", job.name, "--json").stdout)["letters"]
            cut, whole = (each["value"] for each in letters)
            self.assertEqual(json.loads(whole["decoded"]["text"]), {**ADA, "note": "é"})
            self.assertEqual((whole["decoded"]["schema"], whole["size"]), ("Avro shop.Order, id 2", len(misfit.value)))
            self.assertIn("does not decode as Avro shop.Order", cut["decode_error"])

        calls = {
            ("decode", "done"): 4,
            ("decode", "reject"): 1,
            ("filter", "done"): 4,
            ("redact", "done"): 3,
            ("encode", "done"): 2,
            ("encode", "fault"): 1,
        }
        steps = ["decode", "filter", "redact", "encode"]
        with self.subTest("metrics"):
            address = re.search(r"127\.0\.0\.1:\d+", self.until_logged(node, "the admin port is open"))[0]
            metrics = fetch(f"http://{address}/metrics")

            def samples(name):
                found = re.findall(rf"^wasmill_step_{name}_total\{{(.*)\}} (\S+)$", metrics, re.MULTILINE)
                return [(dict(re.findall(r'(\w+)="(.*?)"', labels)), float(value)) for labels, value in found]

            self.assertEqual({(each["step"], each["outcome"]): n for each, n in samples("calls") if n}, calls)
            for name in ("fuel", "seconds"):
                self.assertCountEqual([each["step"] for each, amount in samples(name) if amount > 0], steps)

        def table():
            text = self.wasmill("status", job.name).stdout
            return re.findall(rf"^\s*({'|'.join(steps)})\s+(\d+)\s+(\d+)\s", text, re.MULTILINE)

        expected = [("decode", "5", "1"), ("filter", "4", "0"), ("redact", "3", "0"), ("encode", "3", "1")]
        self.until(f"the status {expected}", lambda: table() == expected)
