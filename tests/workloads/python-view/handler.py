"""The benchmark's transform, with a view."""

from wasmill import Message, Output


def handle(_settings: object, message: Message) -> list[Output]:
    order = message.view()
    order.set("total", sum(item["quantity"] * item["cents"] for item in order.get("items")))
    order.set("email", "***")
    return [message.to_output().with_json(order)]
