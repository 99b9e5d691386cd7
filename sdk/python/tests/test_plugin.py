import json
import unittest
from dataclasses import dataclass, field
from enum import Enum
from types import ModuleType
from typing import Literal

from wasmill import Message, Timer
from wasmill._crash import report
from wasmill._plugin import Plugin


class Mode(Enum):
    FAST = "fast"


@dataclass
class Rule:
    limit: float
    children: "list[Rule]" = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.limit < 0:
            raise ValueError("the limit is negative")


@dataclass
class Settings:
    name: str
    mode: Mode = Mode.FAST
    unit: Literal["s", "ms"] | None = None
    rules: dict[str, Rule] = field(default_factory=dict)


def plugin(**functions: object) -> Plugin:
    module = ModuleType("handler")
    vars(module).update(functions)
    return Plugin(module)


def read(**settings: object) -> object:
    def handle(settings: Settings, message: Message) -> Settings:
        return settings

    bound = plugin(handle=handle).bind(json.dumps(settings))
    assert bound.handle
    return bound.handle(Message(None))


class SettingsTest(unittest.TestCase):
    def test_they_are_read_into_the_annotated_type(self) -> None:
        self.assertEqual(
            read(name="n", mode="fast", unit="ms", rules={"a": {"limit": 1, "children": [{"limit": 0.5}]}}),
            Settings("n", Mode.FAST, "ms", {"a": Rule(1.0, [Rule(0.5)])}),
        )

    def test_an_error_names_the_field(self) -> None:
        cases: list[tuple[dict[str, object], str]] = [
            ({}, "missing field `name`"),
            ({"name": 1}, "`name`: expected a string, found an integer"),
            ({"nmae": "n"}, "unknown field `nmae`, expected one of `name`, `mode`, `unit`, `rules`"),
            ({"unit": "h"}, "`unit`: expected one of 's', 'ms'"),
            ({"rules": {"a": {"children": [{"limit": -1}]}}}, "`rules.a.children[0]`: the limit is negative"),
        ]
        for settings, expected in cases:
            with self.subTest(expected), self.assertRaises(ValueError) as caught:
                read(**settings)
            self.assertEqual(str(caught.exception), expected)

    def test_a_handler_without_settings_refuses_any(self) -> None:
        plugin(handle=lambda message: None).bind("{}")
        with self.assertRaisesRegex(ValueError, "unknown field `a`"):
            plugin(handle=lambda message: None).bind('{"a":1}')


class HandleTest(unittest.TestCase):
    def test_a_wrong_signature_is_refused(self) -> None:
        async def later(message: Message) -> None: ...

        self.assertRaisesRegex(TypeError, "must define", plugin)
        for function in [None, later, lambda: None, lambda a, b, c: None]:
            self.assertRaisesRegex(TypeError, "must define", plugin, handle=function)
            self.assertRaisesRegex(TypeError, "must define", plugin, handle_batch=function)

    def test_a_batch_function_gets_its_settings(self) -> None:
        def handle_batch(settings: Settings, messages: list[Message]) -> object:
            return settings, messages

        bound = plugin(handle_batch=handle_batch).bind('{"name":"n"}')
        assert bound.handle_batch
        self.assertEqual(bound.handle_batch([Message("a")]), (Settings("n"), [Message("a")]))
        self.assertIsNone(bound.handle)

    def test_beside_handle_only_a_matching_function_takes_batches(self) -> None:
        def handle(message: Message) -> None: ...

        self.assertIsNone(plugin(handle=handle).bind("{}").handle_batch)
        self.assertIsNotNone(plugin(handle=handle, handle_batch=lambda messages: None).bind("{}").handle_batch)
        for helper in [7, lambda url, rows: None, lambda a, b, c: None]:
            bound = plugin(handle=handle, handle_batch=helper).bind("{}")
            self.assertEqual((bound.handle, bound.handle_batch), (handle, None))

    def test_a_timer_function_may_take_the_settings_or_not(self) -> None:
        def handle(settings: Settings, message: Message) -> None: ...

        def on_timer(settings: Settings, timer: Timer) -> object:
            return settings, timer

        message = Message("é", key="k", timestamp=7)
        timer = Timer("é", b"k", 7)
        cases: list[tuple[object, object]] = [
            (on_timer, (Settings("n"), timer)),
            (lambda settings, timer: settings, Settings("n")),
            (lambda timer: timer, timer),
        ]
        for function, expected in cases:
            bound = plugin(handle=handle, on_timer=function).bind('{"name":"n"}')
            self.assertEqual(bound.handle_timer(message), expected)

    def test_without_a_timer_function_that_fits_only_a_timer_fails(self) -> None:
        def other_settings(settings: Rule, timer: Timer) -> None: ...

        async def later(timer: Timer) -> None: ...

        for functions in [{}, *({"on_timer": helper} for helper in [7, lambda: None, other_settings, later])]:
            bound = plugin(handle=lambda message: None, **functions).bind("{}")
            with self.assertRaisesRegex(TypeError, r"no function for it: .* define `on_timer\(timer\)`"):
                bound.handle_timer(Message("t", key="k"))

    def test_a_long_crash_report_keeps_the_exception_in_what_the_engine_shows(self) -> None:
        try:
            raise RuntimeError("something broke " + "é" * 10_000)
        except RuntimeError as error:
            self.assertIn(b"RuntimeError: something broke", report(error).encode()[:2048])
