from dataclasses import dataclass

from wasmill import Message, Output, Reject


@dataclass
class Settings:
    currency: str


@dataclass
class Order:
    id: int
    quantity: int
    price: int


# This makes a new value. To change a few fields and keep the rest, use `message.view()`.
def handle(settings: Settings, message: Message) -> list[Output]:
    if message.is_tombstone:
        return [message.to_output()]
    order = message.json(Order)
    if order.quantity < 1:
        raise Reject("the quantity must be at least 1")
    priced = {"id": order.id, "total": order.quantity * order.price, "currency": settings.currency}
    return [message.to_output().with_json(priced)]
