"""The benchmark's transform on Quix Streams. Arguments: brokers, group, input, output."""

import os
import sys
from typing import Any

from quixstreams import Application


def transform(order: dict[str, Any]) -> None:
    order["total"] = sum(item["quantity"] * item["cents"] for item in order["items"])
    order["email"] = "***"


def main(brokers: str, group: str, source: str, sink: str) -> None:
    app = Application(
        broker_address=brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="at-least-once",
        commit_interval=5,
        auto_create_topics=False,
        use_changelog_topics=False,
        # Processes that start together race to make a shared one.
        state_dir=f"state-{os.getpid()}",
        loglevel="WARNING",
        producer_extra_config={"linger.ms": 100},
        # With librdkafka's default, a consumer whose queue was once full fetches nothing for a second.
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
    )
    app.dataframe(app.topic(source)).update(transform).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
