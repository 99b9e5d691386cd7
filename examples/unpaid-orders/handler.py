"""Adds the customer to each order that is placed, and raises an alert for one that is not paid in time."""

from dataclasses import dataclass
from typing import Literal

from wasmill import Clock, Message, Output, Store, Table, Timer, cancel_timer

UNPAID = Store("unpaid")
CUSTOMERS = Table("customers")


@dataclass
class Settings:
    alerts_topic: str
    pay_within_minutes: int = 60


@dataclass
class Event:
    type: Literal["placed", "paid"]


@dataclass
class Order:
    customer_id: str
    amount: float


def with_customer(order: Order) -> dict[str, object]:
    """The customer is `None` if the table has no such key."""
    return {"customer_id": order.customer_id, "amount": order.amount, "customer": CUSTOMERS.get_json(order.customer_id)}


def handle(settings: Settings, message: Message) -> Output | None:
    if message.json(Event).type == "paid":
        UNPAID.delete("order")
        cancel_timer("deadline")
        return None
    order = message.json(Order)
    UNPAID.put_json("order", order)
    Clock.MESSAGE.set_timer("deadline", Clock.MESSAGE.now() + settings.pay_within_minutes * 60_000)
    return message.to_output().with_json(with_customer(order))


def on_timer(settings: Settings, timer: Timer) -> Output | None:
    order = UNPAID.get_json("order", Order)
    if order is None:
        return None
    UNPAID.delete("order")
    return timer.to_output().with_topic(settings.alerts_topic).with_json(with_customer(order))
