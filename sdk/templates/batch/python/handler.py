from dataclasses import dataclass

from wasmill import Failure, Message, Outcome, Output, Reject


@dataclass
class Settings:
    currency: str


@dataclass
class Order:
    id: int
    quantity: int
    price: int


# This gives an outcome for each message, in order. To answer for all of them at once, return None
# (done, with no outputs) or raise a failure, as in `raise Unavailable("the database is down")`.
def handle_batch(settings: Settings, messages: list[Message]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for message in messages:
        try:
            outcomes.append(price(settings, message))
        except Failure as failure:
            outcomes.append(failure)
    return outcomes


def price(settings: Settings, message: Message) -> Output:
    if message.is_tombstone:
        return message.to_output()
    order = message.json(Order)
    if order.quantity < 1:
        raise Reject("the quantity must be at least 1")
    priced = {"id": order.id, "total": order.quantity * order.price, "currency": settings.currency}
    return message.to_output().with_json(priced)
