"""Three brokers and three nodes under steady input, and what it means for them to be healthy."""

from contextlib import ExitStack
from pathlib import Path

from faults import offsets_log
from faults.catalog import GUEST, NODES
from faults.messages import PARTITIONS, ROWS, TABLE
from faults.rig import config
from faults.rig.admin import Admin
from faults.rig.brokers import set_up_cluster
from faults.rig.feed import Feed
from faults.rig.ledger import Ledger
from faults.rig.node import CONFIG, HANDLER, LAST_STEP, Node, operate
from faults.rig.probe import Probe
from faults.rig.proxy import Proxy
from faults.rig.reader import SINK_PARTITIONS, Reader
from faults.rig.releases import Releases
from faults.rig.services import Services
from faults.rig.setup import READ_UNCOMMITTED, Setup
from faults.rig.watch import NotYet, Watch, require


class Cluster:
    def __init__(self, stack: ExitStack, folder: Path, binary: Path, probe: Probe, setup: Setup) -> None:
        """Starts it all. Closing `stack` ends it."""
        self.binary, self.probe = binary, probe
        self.watch = Watch()
        self.subscriptions = setup.subscriptions
        self.has_state = any(each.is_stateful for each in setup.subscriptions)
        self.ledger = Ledger(setup.seed, setup.protocol, setup.subscriptions)

        self.brokers = set_up_cluster(folder / "brokers")
        for broker in self.brokers.values():
            stack.callback(broker.kill)
        self.start_brokers()
        direct = ",".join(broker.variable("BROKERS") for broker in self.brokers.values())
        routes = {broker.variable("PROXY"): broker.variable("PROXIED") for broker in self.brokers.values()}
        self.proxy = Proxy(routes)
        stack.callback(self.proxy.close)
        self.services = Services(self.ledger, self.watch)
        stack.callback(self.services.close)
        self.admin = Admin(direct)
        self._create_topics()

        self.feed = Feed(direct, setup.rate, self.ledger, self.watch)
        stack.callback(self.feed.stop)
        if self.ledger.has_table:
            self._fill_table()

        self.operator_config = folder / "operator.toml"
        self.operator_config.write_text(config.for_operator(",".join(routes), setup.protocol))
        self.releases = Releases(folder / "releases", probe, self.ledger)
        first = operate(binary, self.operator_config, *self.releases.wanted.deploy_arguments)
        require(first.returncode == 0, f"the first deploy exited with {first.returncode}: {first.stderr}")
        self.nodes = {name: Node(name, folder / name, binary, self.watch) for name in (*NODES, GUEST)}
        for name, node in self.nodes.items():
            stack.callback(node.destroy)
            node.on_event = self.ledger.take_event
            node.write(CONFIG, config.for_node(name, ",".join(routes), self.services.origin, setup))
            node.write(HANDLER, probe.original)
            node.write(LAST_STEP, probe.original)
        self.members = [self.nodes[name] for name in NODES]
        self.watch.together(*(node.start for node in self.members))

        self.watch.until("the topic of commits exists", lambda: (offsets_log.TOPIC, 0) in self.admin.in_sync())
        isolation = "read_uncommitted" if setup.sabotage == READ_UNCOMMITTED else "read_committed"
        self.reader = Reader(direct, self.admin, self.ledger, self.watch, isolation)
        stack.callback(self.reader.stop)

    def start_brokers(self) -> None:
        self.watch.together(*(broker.start for broker in self.brokers.values()))

    def await_replicas(self) -> None:
        self.watch.until(
            "all replicas are in sync",
            lambda: all(replicas == self.brokers.keys() for replicas in self.admin.in_sync().values()),
        )

    def await_input(self, seconds: float) -> None:
        """Returns once Kafka has as much more input as is sent in this time."""
        more = seconds * self.feed.rate / (PARTITIONS * len(self.subscriptions))
        goals = {place: sent + more for place, sent in self.ledger.sent().items()}
        self.watch.until(
            "more input has arrived", lambda: all(end >= goals[at] for at, end in self.admin.ends(goals).items())
        )

    def settle(self) -> None:
        """Waits until all nodes work and have committed what has been sent by now, and judges the history."""
        goals = self.ledger.sent()

        def has_caught_up() -> bool:
            self.ledger.require_no_violation()
            if behind := {at: goals[at] - done for at, done in self.ledger.committed().items() if done < goals[at]}:
                raise NotYet(f"the lag is {behind}")
            return True

        self.watch.until("the groups have committed the backlog", has_caught_up)
        self.watch.until("every node is ready", lambda: all(node.is_ready() for node in self.members))
        self.watch.until("every node has partitions of every subscription", self._is_balanced)
        if self.has_state:
            self.watch.until("no partition is being restored", self._is_restored)
        self.watch.until("every node runs the wanted version", lambda: self.releases.is_wanted_on(self.members))
        self.releases.require_wanted()
        with self.ledger.lock:
            commits = {checker: checker.take_commits() for checker in self.ledger.checkers.values()}
        self.reader.catch_up()
        with self.ledger.lock:
            for checker, taken in commits.items():
                checker.audit(taken)
        self.ledger.require_no_violation()

    def drain(self) -> None:
        """Stops the input, and requires that every message and timer is accounted for and that the lag is 0."""
        self.feed.stop()
        self.watch.until("Kafka has all the input", self.feed.is_flushed)
        sent = self.ledger.sent()
        ends = self.watch.until("Kafka tells the ends of the input", lambda: self.admin.ends(sent))
        require(ends == sent, f"the input topics end at {ends}, but the harness sent {sent}")
        self.settle()
        self.watch.until(
            "the nodes show a lag of 0 for every partition",
            lambda: [lag for node in self.members for lag in node.metric("committed_lag")] == [0] * len(sent),
        )
        self.watch.until("the timers that need no more input have fired", self._have_timers_fired)
        with self.ledger.lock:
            for checker in self.ledger.checkers.values():
                checker.conclude()
        self.ledger.require_no_violation()

    def _have_timers_fired(self) -> bool:
        self.ledger.require_no_violation()
        if overdue := self.ledger.overdue_timers():
            raise NotYet(f"{len(overdue)} have not, such as {overdue[:5]}")
        return True

    def _is_restored(self) -> bool:
        labels = [f'subscription="{each.name}"' for each in self.subscriptions if each.is_stateful]
        return all(node.metric("restoring_partitions", label) == [0] for node in self.members for label in labels)

    def _is_balanced(self) -> bool:
        for members in self.ledger.members.values():
            # An uneven split is a rebalance under way, which the next episode must not be blamed for.
            if members != [(name, PARTITIONS // len(NODES)) for name in NODES]:
                raise NotYet(f"a group has {members}")
        return True

    def _fill_table(self) -> None:
        self.watch.until("the table exists", lambda: self.admin.create_topics([TABLE], 1, is_compacted=True))
        self.feed.write_rows(ROWS)
        self.watch.until("Kafka has the table's rows", self.feed.is_flushed)

    def _create_topics(self) -> None:
        inputs = [each.input for each in self.subscriptions]
        sinks = [topic for each in self.subscriptions for topic in each.sinks]
        self.watch.until("the inputs exist", lambda: self.admin.create_topics(inputs, PARTITIONS, self.has_state))
        self.watch.until("the outputs exist", lambda: self.admin.create_topics(sinks, SINK_PARTITIONS))
        self.await_replicas()
