"""Does what the values of the batch say."""

from wasmill import Message, Outcome, Output, Reject, Retry, Unavailable

FAILURES = {"reject": Reject, "retry": Retry, "unavailable": Unavailable}


def handle_batch(messages: list[Message]) -> list[Outcome] | None:
    values = [message.text() for message in messages]
    size = len(values)
    if "crash" in values:
        raise RuntimeError("something broke")
    for name, failure in FAILURES.items():
        if f"{name}-all" in values:
            raise failure(f"all of {size}")
    if "short" in values:
        return [None] * (size - 1)
    if all(value == "quiet" for value in values):
        return None
    return [
        FAILURES[value]("as asked") if value in FAILURES else Output(f"{value} {index}/{size}")
        for index, value in enumerate(values)
    ]
