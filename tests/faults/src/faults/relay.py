"""Which of an episode's faults may strike now. It does no I/O."""

from collections.abc import Sequence

from faults.schedule import Fault


class Relay:
    """A fault begins as soon as none that is under way shares a claim with it."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        self._waiting = dict(enumerate(faults))
        self._striking: dict[int, Fault] = {}

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def begin(self) -> int | None:
        """The index of the first waiting fault that may begin, which is then under way."""
        taken = {claim for fault in self._striking.values() for claim in fault.claims}
        index = next((index for index, fault in self._waiting.items() if not fault.claims & taken), None)
        if index is not None:
            self._striking[index] = self._waiting.pop(index)
        return index

    def end(self, index: int) -> None:
        del self._striking[index]
