"""From a seed to the episodes of a run. An episode is the faults that strike between two healthy states."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

from faults.catalog import KINDS, VETERAN, Kind
from faults.messages import BY_DELIVERY, PARTITIONS, Subscription

MOST_AT_ONCE = 5
FAULTS_IN_MIXTURE = 25
GENTLE_SHARE = 0.25
"""Of a long run's mixtures, the part that has gentle faults only."""
MIXED = BY_DELIVERY["mixed"]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    node: str
    subscriptions: tuple[Subscription, ...]
    broker: int
    partition: int
    after: float
    """Seconds from when it may begin."""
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
    seed: int,
    count: int,
    kinds: Sequence[Kind] = KINDS,
    subscriptions: tuple[Subscription, ...] = MIXED,
    each_alone: bool = True,
) -> list[Episode]:
    """Every kind alone and on all subscriptions, if asked, then random mixtures, up to `count` faults in all."""
    random = Random(seed)
    alone = random.sample(kinds, min(count, len(kinds))) if each_alone else []
    episodes = [[_alone(random, kind, subscriptions)] for kind in alone]
    gentle = [kind for kind in kinds if kind.gentle]
    gentle_until = count - (count - len(alone)) * (1 - GENTLE_SHARE)
    while (planned := sum(map(len, episodes))) < count:
        pool = gentle if gentle and planned < gentle_until else kinds
        episodes.append(_mixture(random, pool, min(FAULTS_IN_MIXTURE, count - planned), subscriptions))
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
    return _aim(random, kind, kind.nodes, _within_reach(kind, subscriptions), is_first=True)


def _fit(random: Random, kind: Kind, others: list[Fault], subscriptions: tuple[Subscription, ...]) -> Fault | None:
    """A fault of this kind that claims nothing that the others have."""
    taken = {claim for fault in others for claim in fault.claims}
    nodes = [node for node in kind.nodes if node not in taken]
    if (kind.nodes and not nodes) or len(others) >= MOST_AT_ONCE:
        return None
    fault = _aim(random, kind, nodes, _within_reach(kind, subscriptions), is_first=False)
    return None if fault.claims & taken else fault


def _mixture(random: Random, kinds: Sequence[Kind], size: int, subscriptions: tuple[Subscription, ...]) -> list[Fault]:
    """Faults that share a claim take turns, so each goes to a node that has the fewest."""
    drawn = random.choices(kinds, [kind.weight for kind in kinds], k=size)
    openers = [kind for kind in drawn if kind.opens_episode]
    faults: list[Fault] = []
    for kind in openers[:1] + [kind for kind in drawn if not kind.opens_episode]:
        turns = Counter(fault.node for fault in faults)
        nodes = [node for node in kind.nodes if turns[node] == min(turns[each] for each in kind.nodes)]
        subscription = random.choice(_within_reach(kind, subscriptions))
        faults.append(_aim(random, kind, nodes, (subscription,), is_first=not faults))
    return faults


def _within_reach(kind: Kind, subscriptions: tuple[Subscription, ...]) -> tuple[Subscription, ...]:
    return tuple(each for each in subscriptions if not (kind.on_outputs and each.is_webhook))


def _aim(
    random: Random, kind: Kind, nodes: Sequence[str], subscriptions: tuple[Subscription, ...], is_first: bool
) -> Fault:
    return Fault(
        kind,
        node=random.choice(nodes or [""]),
        subscriptions=subscriptions if kind.on_subscriptions else (),
        broker=random.randint(1, 3),
        partition=random.randrange(PARTITIONS),
        after=0 if is_first else random.uniform(0, 1.5),
        lasts=random.uniform(0.3, 1.5),
    )
