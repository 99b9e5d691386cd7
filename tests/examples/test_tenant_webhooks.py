"""examples/tenant-webhooks, against its own receiver."""

import base64
import json
import secrets
import sys
from collections import defaultdict

from harness import ExampleTest, fetch

NEW, OLD, WRONG = (f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}" for _ in range(3))
TENANTS = ["acme", "globex", "hooli", "initech", "umbrella"]
ORDERS = list(range(100))
EVERYTHING = dict.fromkeys(TENANTS, ORDERS)


class TenantWebhooks(ExampleTest):
    example = "tenant-webhooks"
    input_topic = "events"
    dead_letter_topic = "webhooks-dead"

    def start_receiver(self, secret: str) -> None:
        self.receiver = self.start([sys.executable, "receiver.py", "0"], {"WEBHOOK_SECRET": secret})
        self.origin = self.until_logged(self.receiver, "http://127.0.0.1:")
        self.rotation = {"RECEIVER": self.origin, "WEBHOOK_SECRET": NEW, "OLD_WEBHOOK_SECRET": OLD}

    def send_events(self) -> None:
        """All go to one partition, where a tenant could hold up the others."""
        events = [(tenant, {"tenant": tenant, "order": order}) for order in ORDERS for tenant in TENANTS]
        self.send(events, partitions=1)

    def received(self, verdict: str) -> dict[str, list[int]]:
        """Each tenant's orders that the receiver judged so, as they arrived."""
        orders = defaultdict(list)
        for line in self.receiver.lines():
            if line.startswith(f"{verdict} "):
                _, tenant, body = line.split(" ", 2)
                orders[tenant].append(json.loads(body)["order"])
        return dict(orders)

    def assert_all_delivered(self) -> None:
        self.assertEqual(self.received("accepted"), EVERYTHING)
        self.assertEqual(self.received("unverified"), {})
        self.assertEqual(self.dead_letters(), [])

    def test_the_receiver_drops_the_duplicate_among_the_samples(self) -> None:
        self.start_receiver(NEW)
        self.assert_samples_as_expected({"RECEIVER": self.origin, "WEBHOOK_SECRET": NEW})
        self.assertEqual(self.received("accepted"), {"acme": [1, 1], "globex": [2]})
        self.assertEqual(self.received("duplicate"), {"acme": [1]})

    def test_a_tenant_that_is_down_holds_up_no_other_and_catches_up_in_order(self) -> None:
        self.start_receiver(NEW)
        fetch(f"{self.origin}/down/globex", method="PUT")
        self.send_events()
        node = self.start_node(self.rotation)
        others = {tenant: ORDERS for tenant in TENANTS if tenant != "globex"}
        self.until("all events of the other tenants", lambda: self.received("accepted") == others)
        self.until("more tries than the default of four", lambda: len(self.received("down").get("globex", [])) > 4)
        self.assertEqual(set(self.received("down")["globex"]), {ORDERS[0]})

        fetch(f"{self.origin}/down/globex", method="DELETE")
        self.assert_succeeds(node)
        self.assert_all_delivered()

    def test_a_receiver_with_only_the_old_secret_verifies_everything(self) -> None:
        self.start_receiver(OLD)
        self.send_events()
        self.assert_succeeds(self.start_node(self.rotation))
        self.assert_all_delivered()

    def test_a_receiver_with_a_wrong_secret_verifies_nothing_and_loses_nothing(self) -> None:
        self.start_receiver(WRONG)
        self.send_events()
        node = self.start_node(self.rotation)
        self.until(
            "a second try for each tenant",
            lambda: all(len(self.received("unverified").get(tenant, [])) > 1 for tenant in TENANTS),
        )
        node.child.terminate()
        self.until("the node's end", lambda: node.child.poll() is not None)
        self.assertEqual(self.received("accepted"), {})
        self.assertEqual(self.dead_letters(), [])
