"""examples/load-clickhouse, against a real ClickHouse."""

import os
import shutil
import socket
from pathlib import Path

from harness import ExampleTest, fetch

PASSWORD = "hunter2"


def order(number: int) -> dict[str, object]:
    return {"id": number, "placed_at": "2026-01-31 09:00:00", "customer": f"customer {number}", "cents": number * 10}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LoadClickHouse(ExampleTest):
    example = "load-clickhouse"
    input_topic = "orders"
    dead_letter_topic = "warehouse-dead"

    def setUp(self) -> None:
        super().setUp()
        # The server writes beside its config.
        config = shutil.copy(Path(__file__).with_name("clickhouse.xml"), self.folder)
        port = free_port()
        command = [os.environ["WASMILL_TEST_CLICKHOUSE"], f"--config-file={config}", "--", f"--http_port={port}"]
        self.until_logged(self.start(command, {"CLICKHOUSE_WATCHDOG_ENABLE": "0"}), "Ready for connections")
        self.origin = f"http://127.0.0.1:{port}"
        self.variables = {"CLICKHOUSE": self.origin, "CLICKHOUSE_PASSWORD": PASSWORD}

    def query(self, sql: str) -> str:
        return fetch(self.origin, sql, headers={"X-ClickHouse-User": "default", "X-ClickHouse-Key": PASSWORD})

    def numbers(self, sql: str) -> list[int]:
        return [int(line) for line in self.query(sql).splitlines()]

    def counter(self, event: str) -> int:
        return sum(self.numbers(f"SELECT value FROM system.events WHERE event = '{event}'"))

    def create_table(self) -> None:
        self.query((self.folder / "table.sql").read_text())

    def test_the_table_drops_the_duplicate_among_the_samples(self) -> None:
        self.create_table()
        self.assert_samples_as_expected(self.variables)
        self.assertEqual(self.counter("InsertedRows"), 3)
        self.assertEqual(self.numbers("SELECT id FROM orders FINAL ORDER BY id"), [1, 2])

    def test_rows_arrive_once_in_few_inserts_and_only_the_bad_one_is_dead_lettered(self) -> None:
        self.create_table()
        orders = [order(number) for number in range(5000)]
        bad = orders[1234]
        bad["cents"] = -1
        self.send(((str(each["id"]), each) for each in orders), partitions=3)
        self.assert_succeeds(self.start_node(self.variables))

        good = [each for each in orders if each is not bad]
        stored = self.query("SELECT id, placed_at, customer, cents FROM orders ORDER BY id").splitlines()
        self.assertEqual(stored, ["\t".join(map(str, each.values())) for each in good])
        # A merge could have hidden duplicates from that query.
        self.assertEqual(self.counter("InsertedRows"), len(good))
        self.assertLess(self.counter("InsertQuery"), 100)
        self.assertEqual(self.dead_letters(), [bad])

    def test_a_wrong_password_and_a_missing_table_are_waited_out(self) -> None:
        self.send(((str(number), order(number)) for number in range(100)), partitions=1)
        locked_out = self.start_node({**self.variables, "CLICKHOUSE_PASSWORD": "wrong"})
        self.until_logged(locked_out, "the server answered 401")
        locked_out.child.terminate()
        self.until("the first node's end", lambda: locked_out.child.poll() is not None)

        node = self.start_node(self.variables)
        self.until_logged(node, "the server answered 404")
        self.create_table()
        self.assert_succeeds(node)
        self.assertEqual(self.numbers("SELECT id FROM orders ORDER BY id"), list(range(100)))
        self.assertEqual(self.dead_letters(), [])
