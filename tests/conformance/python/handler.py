"""Does what the message's key says."""

from dataclasses import dataclass
from datetime import timedelta

from wasmill import Level, Message, Output, Reject, Retry, Unavailable, count, log


@dataclass
class Settings:
    greeting: str
    limit: int = 0


def handle(settings: Settings, message: Message) -> list[Output]:
    match message.key:
        case b"meta":
            timestamp = "none" if message.timestamp is None else message.timestamp
            return [Output(f"{message.topic} {message.partition} {message.offset} {timestamp} {message.attempt}")]
        case b"settings":
            return [Output(f"{settings.greeting} {settings.limit}")]
        case b"none":
            return []
        case b"several":
            return [Output("1"), Output("2", topic="other", partition=3, timestamp=1700000000123), Output(None)]
        case b"retry":
            raise Retry("try again")
        case b"retry-after":
            raise Retry("later", after=1.5)
        case b"reject":
            raise Reject("never")
        case b"unavailable":
            raise Unavailable("down", after=timedelta(milliseconds=250))
        case b"stamp":
            return [message.to_output().with_json(message.json() | {"z": True})]
        case b"view":
            view = message.view()
            view.set("n", view.get("n") + 1)
            view.set("new", "é")
            view.remove("z")
            view.remove("card")
            return [message.to_output().with_json(view)]
        case b"crash":
            raise RuntimeError("something broke")
        case b"host":
            log(Level.WARN, "hello from the handler")
            count("things", 2)
            return []
        case _:
            return [message.to_output()]
