"""Adds a position to each address, from a slow API with a quota. The pace is set in wasmill.toml, not here."""

from dataclasses import dataclass

from wasmill import Message, Output, count, http


@dataclass
class Settings:
    origin: str
    api_key: str


@dataclass
class Address:
    text: str


@dataclass
class Position:
    latitude: float
    longitude: float


def handle(settings: Settings, message: Message) -> Output:
    if message.is_tombstone:
        return message.to_output()
    address = message.json(Address)
    return message.to_output().with_json({"text": address.text, "position": locate(settings, address)})


def locate(settings: Settings, address: Address) -> Position | None:
    headers = {"x-api-key": settings.api_key}
    response = http.get(f"{settings.origin}/search", params={"q": address.text}, headers=headers, timeout=10)
    if response.status == 404:
        count("not found")
        return None
    # A 401 or a 429 becomes `Unavailable`, so an expired key or a used-up quota dead-letters no address.
    return response.raise_for_status().json(Position)
