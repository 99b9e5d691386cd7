"""The value is a list of commands, joined by `;`. Those that read something have an output each."""

from wasmill import Clock, Message, Output, Reject, Store, Table, Timer, cancel_timer

A = Store("a")


def shown(value: bytes | None) -> str:
    return "none" if value is None else f"some:{value.decode(errors='replace')}"


def time(text: str) -> int:
    try:
        return int(text)
    except ValueError as error:
        raise Reject("not a time") from error


def obey(command: str) -> str | None:
    match command.split(" "):
        case ["get", store, name]:
            return shown(Store(store).get(name))
        case ["lookup", table, key]:
            return shown(Table(table).get(key))
        case ["now"]:
            return f"wall {Clock.WALL.now()} message {Clock.MESSAGE.now()}"
        case ["put", store, name]:
            Store(store)[name] = b""
        case ["put", store, name, value]:
            Store(store)[name] = value
        case ["delete", store, name]:
            del Store(store)[name]
        case ["wall", name, at]:
            Clock.WALL.set_timer(name, time(at))
        case ["time", name, at]:
            Clock.MESSAGE.set_timer(name, time(at))
        case ["cancel", name]:
            cancel_timer(name)
        case _:
            raise Reject("as asked")
    return None


def handle(message: Message) -> list[Output]:
    return [Output(text) for text in map(obey, message.text().split(";")) if text is not None]


def on_timer(timer: Timer) -> Output:
    if timer.name == "bad":
        raise Reject("as asked")
    return timer.to_output().with_value(f"{timer.name}@{timer.at} {shown(A.get('n'))}")
