"""From a seed to the episodes of a run. An episode is the faults that strike together, between two healthy states."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

from faults.catalog import KINDS, VETERAN, Kind
from faults.messages import BY_DELIVERY, PARTITIONS, Subscription

MOST_AT_ONCE = 5
MIXED = BY_DELIVERY["mixed"]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    node: str
    subscriptions: tuple[Subscription, ...]
    broker: int
    partition: int
    after: float
    """Seconds from the start of the episode."""
    lasts: float
    """Seconds that it is kept up, once it has been seen to work."""

    @property
    def claims(self) -> set[str]:
        return {*self.kind.claims, *(each.name for each in self.subscriptions), self.node} - {""}

    def __str__(self) -> str:
        targets = [self.node, *(each.name for each in self.subscriptions)]
        return self.kind.name + (f"({' '.join(filter(None, targets))})" if any(targets) else "")


@dataclass(frozen=True)
class Episode:
    faults: tuple[Fault, ...]

    @property
    def gentle(self) -> bool:
        return all(fault.kind.gentle for fault in self.faults)

    @property
    def keeps_groups(self) -> bool:
        return all(fault.kind.keeps_groups for fault in self.faults)

    def __str__(self) -> str:
        return " + ".join(map(str, self.faults))


def short(seed: int, kinds: Sequence[Kind] = KINDS, subscriptions: tuple[Subscription, ...] = MIXED) -> list[Episode]:
    """Every kind once and on all subscriptions, in as few episodes as they fit in."""
    random = Random(seed)
    kinds = [kind for kind in kinds if kind.part_of not in {other.name for other in kinds}]
    episodes: list[list[Fault]] = []
    # Those that fit in least are placed first.
    for kind in sorted(random.sample(kinds, len(kinds)), key=lambda kind: -len(kind.claims) - kind.on_subscriptions):
        for faults in episodes:
            # A fault that may repeat work or cause a rebalance would excuse one that must not.
            is_alike = (faults[0].kind.gentle, faults[0].kind.keeps_groups) == (kind.gentle, kind.keeps_groups)
            if is_alike and (fault := _fit(random, kind, faults, subscriptions)):
                faults.append(fault)
                break
        else:
            episodes.append([_alone(random, kind, subscriptions)])
    return _gentle_first(episodes)


def long(
    seed: int, count: int, kinds: Sequence[Kind] = KINDS, subscriptions: tuple[Subscription, ...] = MIXED
) -> list[Episode]:
    """Every kind alone and on all subscriptions, then random mixtures, up to `count` faults in all."""
    random = Random(seed)
    episodes = [[_alone(random, kind, subscriptions)] for kind in random.sample(kinds, min(count, len(kinds)))]
    gentle = [kind for kind in kinds if kind.gentle]
    while (left := count - sum(map(len, episodes))) > 0:
        pool = gentle if gentle and random.random() < 0.25 else kinds
        faults: list[Fault] = []
        for kind in random.choices(pool, [kind.weight for kind in pool], k=MOST_AT_ONCE + 2):
            if len(faults) < left and (fault := _fit(random, kind, faults, (random.choice(subscriptions),))):
                faults.append(fault)
        episodes += [faults] if faults else []
    return _gentle_first(episodes)


def warm_up() -> Episode:
    """A reload on the veteran. The compiler's first work under load takes memory once, which is no trend."""
    (kind,) = select(["reload-handler"])
    return Episode((Fault(kind, VETERAN, subscriptions=(), broker=1, partition=0, after=0, lasts=0),))


def select(
    names: Collection[str],
    is_long: bool = True,
    has_transactions: bool = True,
    has_state: bool = True,
    has_webhook: bool = True,
) -> list[Kind]:
    """The kinds that are named, by themselves or as `gentle` or `rough`."""

    def is_in_named_stage(kind: Kind) -> bool:
        return ("gentle" if kind.gentle else "rough") in names and (is_long or not kind.long_only)

    possible = [kind for kind in KINDS if has_transactions or not kind.needs_transactions]
    possible = [kind for kind in possible if has_state or not kind.needs_state]
    possible = [kind for kind in possible if has_webhook or not kind.needs_webhook]
    return [kind for kind in possible if kind.name in names or is_in_named_stage(kind)]


def _gentle_first(episodes: list[list[Fault]]) -> list[Episode]:
    """A repeat can come long after its fault, so the episodes that allow none go before all others."""
    return sorted((Episode(tuple(faults)) for faults in episodes), key=lambda episode: not episode.gentle)


def _alone(random: Random, kind: Kind, subscriptions: tuple[Subscription, ...]) -> Fault:
    fault = _fit(random, kind, [], subscriptions)
    assert fault, "a fault always fits in an empty episode"
    return fault


def _fit(random: Random, kind: Kind, others: list[Fault], subscriptions: tuple[Subscription, ...]) -> Fault | None:
    """A fault of this kind that claims nothing that the others have."""
    taken = {claim for fault in others for claim in fault.claims}
    nodes = [node for node in kind.nodes or [""] if node not in taken]
    subscriptions = tuple(each for each in subscriptions if not (kind.on_outputs and each.is_webhook))
    if not nodes or not subscriptions or len(others) >= MOST_AT_ONCE:
        return None
    fault = Fault(
        kind,
        node=random.choice(nodes),
        subscriptions=subscriptions if kind.on_subscriptions else (),
        broker=random.randint(1, 3),
        partition=random.randrange(PARTITIONS),
        after=random.uniform(0, 1.5) if others else 0,
        lasts=random.uniform(0.3, 1.5),
    )
    return None if fault.claims & taken else fault
