"""Spans, as OpenTelemetry's own Protobuf classes read them, and contexts, as its propagator does."""

import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from harness import BROKERS, CACHE, KAFKA, PATIENCE, WASMILL, ProcessTest, fetch
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

PROBE = Path(os.environ["CARGO_TARGET_DIR"]) / "wasm32-wasip2/handler/probe.wasm"
PARENT = "0123456789abcdef"


def parent(number, flags="01"):
    return [("traceparent", f"00-{number:032x}-{PARENT}-{flags}"), ("tracestate", "shop=7")]


def context(headers):
    """The trace id, the span id, whether it is sampled, and the state."""
    headers = [(key, value.decode() if isinstance(value, bytes) else value) for key, value in headers or []]
    assert len(headers) == len(dict(headers)), headers
    found = get_current_span(TraceContextTextMapPropagator().extract(dict(headers))).get_span_context()
    return found.trace_id, f"{found.span_id:016x}", found.trace_flags.sampled, found.trace_state.to_header()


def attributes(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


def trace_id(span):
    return int.from_bytes(span.trace_id)


class Receiver(BaseHTTPRequestHandler):
    """A collector, and on any other path a service that handlers call."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.requests.append((self.path, {key.lower(): value for key, value in self.headers.items()}))
        if self.path == "/v1/traces":
            for of_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.resource = attributes(of_resource.resource)
                self.server.spans += [span for scope in of_resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class TracingTest(ProcessTest):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
        self.server.requests, self.server.spans = [], []
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.server.shutdown)
        self.origin = f"http://127.0.0.1:{self.server.server_port}"
        self.telemetry = f"otlp_endpoint = '{self.origin}'\nsample = 0"
        shutil.copy(PROBE, self.folder)
        admin = AdminClient(KAFKA)
        for creation in admin.create_topics([NewTopic(self.topic(kind), 1) for kind in ["in", "out", "dead"]]).values():
            creation.result(PATIENCE)

    def topic(self, kind):
        return f"{self.name}.{kind}"

    def send(self, *messages):
        producer = Producer(KAFKA)
        for value, headers in messages:
            producer.produce(self.topic("in"), value, "key", headers=headers)
        self.assertEqual(producer.flush(PATIENCE), 0)

    def read(self, kind):
        consumer = Consumer({**KAFKA, "group.id": self.name, "enable.auto.commit": False})
        self.addCleanup(consumer.close)
        partition = TopicPartition(self.topic(kind), 0, OFFSET_BEGINNING)
        _, end = consumer.get_watermark_offsets(partition, PATIENCE)
        consumer.assign([partition])
        return consumer.consume(end, PATIENCE)

    def start_node(self, keys="handler = 'probe.wasm'", variables=None, flags=()):
        (self.folder / "wasmill.toml").write_text(f"""
            kafka.brokers = "{BROKERS}"
            node = {{ cluster = "{self.name}", id = "a", state_dir = "{CACHE.name}/wasmill" }}
            admin.listen = "127.0.0.1:0"
            [telemetry]
            {self.telemetry}
            [subscriptions.s]
            topics = "{self.topic("in")}"
            output = "{self.topic("out")}"
            dead_letter = "{self.topic("dead")}"
            allow.http = "{self.origin}"
            {keys}""")
        return self.start([WASMILL, "run", "--log-format", "json", *flags], variables or {})

    def run_node(self, *arguments, **named):
        node = self.start_node(*arguments, **named, flags=["--until-end"])
        self.assert_succeeds(node)
        return node

    def calls(self, path):
        return [context(headers.items()) for own, headers in self.server.requests if own == path]

    def assert_each_try_continues_its_trace(self, keys):
        values = ["retry 1", "reject no", "log hello", f"get {self.origin}/stock"]
        self.send(*((value, parent(number)) for number, value in enumerate(values, 1)))
        self.send(("echo", parent(5, "00")), ("echo", [("traceparent", "nonsense")]), ("echo", None))
        node = self.run_node(keys)

        spans = sorted(self.server.spans, key=lambda span: (span.trace_id, span.start_time_unix_nano))
        self.assertEqual([trace_id(span) for span in spans], [1, 1, 2, 3, 4])
        for span in spans:
            self.assertEqual((span.name, span.kind), (f"process {self.topic('in')}", Span.SPAN_KIND_CONSUMER))
            self.assertEqual((span.parent_span_id.hex(), span.trace_state), (PARENT, "shop=7"))
            self.assertLess(span.start_time_unix_nano, span.end_time_unix_nano)
            self.assertGreater(attributes(span)["wasmill.fuel"], 0)
        failed, retried, rejected, logging, calling = spans
        shown = ["wasmill.attempt", "messaging.kafka.offset", "error.type"]
        self.assertEqual(
            [[attributes(span).get(key) for key in shown] for span in spans[:3]],
            [[1, 0, "retry"], [2, 0, None], [1, 1, "reject"]],
        )
        self.assertEqual(
            (failed.status.code, retried.status.code), (Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET)
        )

        def child_of(span):
            return trace_id(span), span.span_id.hex(), True, "shop=7"

        *traced, invalid, plain = self.read("out")
        expected = [*map(child_of, [retried, logging, calling]), (5, PARENT, False, "shop=7")]
        self.assertEqual([context(output.headers()) for output in traced], expected)
        self.assertEqual((invalid.headers(), plain.headers()), ([("traceparent", b"nonsense")], None))
        [letter] = self.read("dead")
        self.assertEqual(context(letter.headers()), child_of(rejected))
        self.assertIn(dict(letter.headers())["wasmill.version"].decode(), attributes(rejected)["wasmill.version"])
        self.assertEqual(self.calls("/stock"), [child_of(calling)])
        self.assertEqual(json.loads(self.until_logged(node, "hello"))["trace_id"], logging.trace_id.hex())

    def test_each_try_continues_its_trace_into_outputs_letters_requests_and_logs(self):
        self.telemetry += "\nheaders.x-api-key = 'open%41sesame'"
        self.assert_each_try_continues_its_trace("handler = 'probe.wasm'")
        self.assertEqual(self.server.requests[-1][1]["x-api-key"], "open%41sesame")
        self.assertEqual(
            [self.server.resource[key] for key in ["service.name", "service.instance.id"]], [self.name, "a"]
        )

    def test_steps_share_the_span_of_their_try(self):
        self.assert_each_try_continues_its_trace(
            "steps = [{ handler = 'builtin:filter', settings.filters = [] }, { handler = 'probe.wasm' }]"
        )

    def test_a_batch_calls_in_its_first_trace_and_links_the_others(self):
        self.send(("0", None), ("1", parent(1)), ("2", parent(2)))
        self.run_node(f"handler = 'builtin:http-push'\nsettings.url = '{self.origin}/bulk'\nbatch.max_messages = 3")
        first, second = self.server.spans
        self.assertEqual(self.calls("/bulk"), [(1, first.span_id.hex(), True, "shop=7")])
        self.assertEqual([link.span_id for link in first.links], [second.span_id])
        self.assertEqual(attributes(second)["messaging.batch.message_count"], 3)

    def test_the_variables_alone_turn_it_on_and_a_new_trace_has_all_tries(self):
        self.telemetry = ""
        self.send(("retry 1", None))
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.origin, "OTEL_TRACES_SAMPLER": "always_on"}
        self.run_node(variables={**variables, "OTEL_SERVICE_NAME": "orders"})
        first, second = self.server.spans
        self.assertEqual((first.trace_id, first.parent_span_id), (second.trace_id, b""))
        self.assertEqual(context(self.read("out")[0].headers()), (trace_id(second), second.span_id.hex(), True, ""))
        self.assertEqual(self.server.resource["service.name"], "orders")

    def test_while_it_is_off_headers_stay_as_they_are(self):
        self.send((f"get {self.origin}/stock", parent(1)))
        self.run_node(variables={"OTEL_SDK_DISABLED": "true"})
        self.assertEqual(context(self.read("out")[0].headers()), (1, PARENT, True, "shop=7"))
        self.assertEqual(
            [(path, "traceparent" in headers) for path, headers in self.server.requests], [("/stock", False)]
        )

    def test_a_collector_that_never_answers_costs_only_spans(self):
        silent = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.telemetry = f"otlp_endpoint = 'http://127.0.0.1:{silent.getsockname()[1]}'\nsample = 1"
        self.send(*[("echo", None)] * 5000)
        node = self.start_node(variables={"OTEL_EXPORTER_OTLP_TIMEOUT": "100"})
        address = json.loads(self.until_logged(node, "the admin port is open"))["address"]
        self.until_logged(node, "the collector takes no spans")
        metrics = f"http://{address}/metrics"
        self.until("all spans", lambda: "wasmill_spans_recorded_total{} 5000" in fetch(metrics))
        self.assertIn("wasmill_spans_exported_total{} 0", fetch(metrics))
        node.child.terminate()
        self.assert_succeeds(node)
        self.assertEqual(len(self.read("out")), 5000)
