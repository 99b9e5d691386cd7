"""The command line. tests/faults/run calls it."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from faults import schedule
from faults.campaign import Campaign
from faults.catalog import KINDS
from faults.figures import say
from faults.messages import BY_DELIVERY
from faults.rig.brokers import HALF_LOADED
from faults.rig.cluster import Cluster
from faults.rig.node import OWN_MOUNTS
from faults.rig.probe import Probe
from faults.rig.setup import NO_DELIVERY_KEY, READ_UNCOMMITTED, Setup
from faults.rig.watch import Failure, require
from faults.secure import SecureRun

PARTS = ["calm", "gentle", "rough", "secure"]
DEFAULTS = {
    # Input goes on through an outage, so debug builds on 2 cores need ample headroom to catch up.
    "short": {"rate": 700, "messages": 0, "calm": 5},
    "long": {"rate": 11_000, "messages": 10_000_000, "calm": 30},
}


def parse() -> argparse.Namespace:
    names = [*PARTS, *(kind.name for kind in KINDS)]
    parser = argparse.ArgumentParser(prog="tests/faults/run", description="Tests wasmill's promises under faults.")
    add = parser.add_argument
    add("length", nargs="?", choices=list(DEFAULTS), default="short")
    add("--seed", type=int, default=1, metavar="N", help="decides the messages and the faults (1)")
    add("--only", action="append", choices=names, metavar="NAME", help=f"may be repeated: {', '.join(names)}")
    add("--protocol", choices=["classic", "consumer"], default="classic", help="the nodes' group.protocol (classic)")
    add("--delivery", choices=list(BY_DELIVERY), default="mixed", help="which subscriptions to run (mixed)")
    add("--sabotage", choices=[NO_DELIVERY_KEY, READ_UNCOMMITTED], help="break exactly-once, to see the checker fail")
    add("--faults", type=int, default=200, metavar="N", help="the number of faults in a long run (200)")
    add("--mixtures-only", action="store_true", help="in a long run, do not try each kind of fault alone first")
    add("--messages", type=int, metavar="N", help="the fewest messages to handle (10,000,000 in a long run)")
    add("--rate", type=int, metavar="N", help="messages a second (700 in a short run, 11,000 in a long one)")
    add("--commit-ms", type=int, default=100, metavar="N", help="`commit_interval` under exactly-once (100)")
    add("--calm", type=int, metavar="SECONDS", help="the time without faults (5 in a short run, 30 in a long one)")
    add("--list", action="store_true", help="print the episodes, and run nothing")
    add("--keep", action="store_true", help="keep the logs and the brokers' data even if all passes")
    parser.set_defaults(**DEFAULTS[parser.parse_args().length])
    options = parser.parse_args()
    options.only = options.only or PARTS
    if options.rate < 100:
        parser.error("--rate must be at least 100, or a fault could wait in vain for a message")
    options.has_transactions = options.delivery != "at-least-once" and options.sabotage != NO_DELIVERY_KEY
    if options.sabotage and options.delivery == "at-least-once":
        parser.error("--sabotage needs exactly-once subscriptions")
    options.has_state = any(each.is_stateful for each in BY_DELIVERY[options.delivery])
    options.has_webhook = any(each.is_webhook for each in BY_DELIVERY[options.delivery])
    if options.has_state and options.sabotage == NO_DELIVERY_KEY:
        parser.error(f"{NO_DELIVERY_KEY} cannot break stateful subscriptions, since stores imply exactly-once")
    for kind in KINDS:
        if kind.name in options.only and kind.needs_transactions and not options.has_transactions:
            parser.error(f"{kind.name} needs transactions, and this run has none")
        if kind.name in options.only and kind.needs_state and not options.has_state:
            parser.error(f"{kind.name} needs --delivery stateful or all")
        if kind.name in options.only and kind.needs_webhook and not options.has_webhook:
            parser.error(f"{kind.name} needs --delivery batched or all")
    return options


def plan(options: argparse.Namespace) -> list[schedule.Episode]:
    is_long = options.length == "long"
    kinds = schedule.select(options.only, is_long, options.has_transactions, options.has_state, options.has_webhook)
    subscriptions = BY_DELIVERY[options.delivery]
    if is_long and kinds:
        return schedule.long(options.seed, options.faults, kinds, subscriptions, not options.mixtures_only)
    return schedule.short(options.seed, kinds, subscriptions)


def run(options: argparse.Namespace, folder: Path) -> None:
    binary, probe = Path(os.environ["WASMILL_BIN"]), Probe(Path(os.environ["WASMILL_PROBE"]))
    trial = subprocess.run([*OWN_MOUNTS, "true"], capture_output=True, text=True)
    require(trial.returncode == 0, f"the harness needs user and mount namespaces: {trial.stderr}")
    if "secure" in options.only:
        with ExitStack() as stack:
            SecureRun(stack, folder, binary, probe, options.protocol).run()
    if set(options.only) != {"secure"}:
        with ExitStack() as stack:
            subscriptions = BY_DELIVERY[options.delivery]
            setup = Setup(
                options.seed, options.rate, options.protocol, subscriptions, options.sabotage, options.commit_ms
            )
            cluster = Cluster(stack, folder, binary, probe, setup)
            cluster.ledger.defers_verdict = options.sabotage is not None
            campaign = Campaign(cluster)
            campaign.run(options.calm if "calm" in options.only else 0, plan(options), options.messages)
        print(f"\n{campaign.figures.tables(cluster.ledger.checkers.values())}\n")
        cluster.ledger.give_verdict()


def main() -> int:
    options = parse()
    if options.list:
        print(*plan(options), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The proxy's thread must not wait long for the checker's.
    sys.setswitchinterval(0.001)
    folder = Path(tempfile.mkdtemp(prefix="wasmill-faults-"))
    say(f"a {options.length} run with seed {options.seed} and the {options.protocol} protocol, in {folder}")
    try:
        run(options, folder)
    except (Failure, KeyboardInterrupt) as error:
        say(f"FAILED with seed {options.seed}: {str(error) or 'interrupted'}\nThe logs are in {folder}.")
        if any(HALF_LOADED in log.read_text(errors="replace") for log in folder.glob("brokers/*/broker.log")):
            say(f"A broker has logged that its group coordinator {HALF_LOADED}. That is a fault of Kafka's.")
        return 1
    if not options.keep:
        shutil.rmtree(folder)
    say("all passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
