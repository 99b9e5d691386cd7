"""A sound history passes, and each way of spoiling it breaks the rule that it should, and no other."""

import unittest
from dataclasses import dataclass, replace

from faults.checker import Checker, Commit
from faults.messages import (
    AT_LEAST_ONCE,
    AVRO_BATCHES,
    AVRO_HEAD,
    BY_DELIVERY,
    DEPLOYED,
    EXACTLY_ONCE,
    ID_HEADER,
    PARTITIONS,
    TAG,
    compose,
    identify,
)
from faults.rig.services import offsets_in
from faults.rules import Rule

BY_PARTITION, BY_KEY, UNORDERED, _ = AT_LEAST_ONCE
SUBSCRIPTIONS = {each for group in BY_DELIVERY.values() for each in group if not each.is_stateful}
SEED, SENT = 7, 3000
WRITTEN, COMMITTED = 1000, 2000
OLD, NEW = b"0000", b"0001"


@dataclass(frozen=True)
class Record:
    dead: bool
    key: bytes | None
    value: bytes | None
    headers: list
    at: int = WRITTEN


class History:
    """What a sound engine does with one partition. A record's index is its message's offset."""

    def __init__(self, subscription=BY_PARTITION):
        self.checker = Checker(subscription, SEED, epoch=0)
        self.checker.allow_version(OLD)
        self.records = [self.record_of(offset) for offset in self.checker.send(0, SENT)]
        self.commits = [Commit(0, SENT // 2, COMMITTED), Commit(0, SENT, COMMITTED)]

    def record_of(self, offset, version=OLD):
        subscription = self.checker.subscription
        identity = identify(subscription, 0, offset)
        key, value, dead = compose(SEED, subscription, identity, 0)
        notes = {"topic": subscription.input, "partition": 0, "offset": offset, "subscription": subscription.name}
        notes |= {"attempts": 1, "error": "no", "handler": "0123456789ab", "version": "ba9876543210"}
        if subscription.has_steps:
            notes["step"] = "probe"
        letter = [(f"wasmill.{name}", str(note).encode()) for name, note in notes.items()]
        added = [("tag", TAG.encode()), ("version", version), ("attempt", b"1")] if subscription.is_deployed else []
        return Record(dead, key, value, [(ID_HEADER, identity), *(letter if dead else added)])

    def first(self, dead):
        return next(index for index, record in enumerate(self.records) if record.dead == dead)

    def change(self, index, **fields):
        self.records[index] = replace(self.records[index], **fields)

    def delay_behind(self, same_key):
        """Moves the first output to just after the next one that has, or does not have, its key."""
        record = self.records.pop(self.first(dead=False))
        later = (i for i, other in enumerate(self.records) if not other.dead and (other.key == record.key) == same_key)
        self.records.insert(next(later) + 1, record)

    def broken(self):
        for each in self.records:
            self.checker.record(each.dead, 0, each.key, each.value, each.headers, each.at)
        for commit in self.commits:
            self.checker.commit(commit)
        self.checker.audit(self.checker.take_commits())
        self.checker.conclude()
        return dict(self.checker.broken)


class Webhook(unittest.TestCase):
    def broken(self, spoil):
        """The outputs of a sound history arrive as posts, once `spoil` has changed their list."""
        history = History(AVRO_BATCHES[-1])
        posts = [
            (offset, record.value[len(AVRO_HEAD) + 1 :].decode())
            for offset, record in enumerate(history.records)
            if not record.dead
        ]
        history.records = [record for record in history.records if record.dead]
        for offset, text in spoil(posts):
            history.checker.post(0, offset, text, WRITTEN)
        return history.broken()

    def test_posts_are_judged_as_outputs(self):
        self.assertEqual(self.broken(lambda posts: posts), {})
        self.assertEqual(self.broken(lambda posts: posts[1:]), {Rule.LOST: 1})
        self.assertEqual(self.broken(lambda posts: [*posts, posts[0]]), {Rule.REPEATED: 1})
        self.assertEqual(self.broken(lambda posts: [*posts[1:], posts[0]]), {Rule.DISORDER: 1})
        self.assertEqual(self.broken(lambda posts: [(posts[0][0], "other"), *posts[1:]]), {Rule.ALTERED: 1})

    def test_a_list_of_offsets_has_ranges(self):
        self.assertEqual(offsets_in("5-7,12"), [5, 6, 7, 12])


class Contents(unittest.TestCase):
    def test_a_sound_history_passes(self):
        for subscription in SUBSCRIPTIONS:
            history = History(subscription)
            self.assertEqual(history.broken(), {})
            self.assertEqual(history.checker.finished, SENT)
            self.assertGreater(history.checker.dead_letters, 0)

    def test_a_missing_output_or_dead_letter_is_lost(self):
        for dead in (False, True):
            history = History()
            del history.records[history.first(dead)]
            self.assertEqual(history.broken(), {Rule.LOST: 1})

    def test_a_message_that_is_never_reached_is_lost(self):
        history = History()
        del history.records[-1], history.commits[-1]
        self.assertEqual(history.broken(), {Rule.LOST: 1, Rule.LAG: 1})

    def test_a_record_of_no_message_is_invented(self):
        identities = [identify(BY_PARTITION, 0, SENT), identify(BY_PARTITION, PARTITIONS, 0), identify(BY_KEY, 0, 0)]
        for headers in [[], *([(ID_HEADER, identity)] for identity in [*identities, b"by-partition/0/-1", b"?", None])]:
            history = History()
            history.records.append(Record(False, b"key", b"value", headers))
            self.assertEqual(history.broken(), {Rule.INVENTED: 1}, headers)

    def test_another_key_or_value_is_altered(self):
        for dead in (False, True):
            for change in ({"key": b"other"}, {"value": b"other"}, {"value": None}):
                history = History()
                history.change(history.first(dead), **change)
                self.assertEqual(history.broken(), {Rule.ALTERED: 1}, change)

    def test_an_added_header_is_altered(self):
        for dead in (False, True):
            history = History()
            history.records[history.first(dead)].headers.append(("more", b""))
            self.assertEqual(history.broken(), {Rule.ALTERED: 1})

    def test_a_trace_alters_nothing(self):
        history = History()
        history.records[0].headers.append(("traceparent", b"00-1-2-01"))
        self.assertEqual((history.broken(), history.checker.traced), ({}, 1))

    def test_a_dead_letter_that_points_elsewhere_is_altered(self):
        history = History()
        history.records[history.first(dead=True)].headers[3] = ("wasmill.offset", b"99999")
        self.assertEqual(history.broken(), {Rule.ALTERED: 1})

    def test_an_output_of_a_rejected_message_is_misrouted(self):
        history = History()
        index = history.first(dead=True)
        history.change(index, dead=False, headers=history.records[index].headers[:1])
        self.assertEqual(history.broken(), {Rule.MISROUTED: 1})

    def test_a_dead_letter_of_a_good_message_is_misrouted(self):
        history = History()
        notes = dict(history.records[history.first(dead=True)].headers[1:]) | {"wasmill.offset": b"0"}
        history.change(0, dead=True, headers=[*history.records[0].headers, *notes.items()])
        self.assertEqual(history.broken(), {Rule.MISROUTED: 1})


class Order(unittest.TestCase):
    def test_each_ordering_forbids_just_what_it_promises(self):
        forbidden = {("partition", True), ("partition", False), ("key", True)}
        for subscription in SUBSCRIPTIONS:
            for same_key in (True, False):
                history = History(subscription)
                history.delay_behind(same_key)
                expected = {Rule.DISORDER: 1} if (subscription.ordering, same_key) in forbidden else {}
                self.assertEqual(history.broken(), expected, (subscription, same_key))

    def test_only_an_output_that_could_have_been_refused_may_come_late(self):
        for committed_before, expected in [(0, {}), (100, {Rule.DISORDER: 1})]:
            history = History()
            history.checker.commit(Commit(0, committed_before, COMMITTED))
            history.checker.begin_refusal()
            history.checker.end_refusal()
            history.delay_behind(same_key=True)
            self.assertEqual(history.broken(), expected)


class Repeats(unittest.TestCase):
    def test_a_repeat_needs_a_fault(self):
        history = History()
        history.records.append(history.records[10])
        self.assertEqual(history.broken(), {Rule.REPEATED: 1})

    def test_a_fault_may_repeat_late_but_only_what_was_not_committed(self):
        history = History()
        history.checker.allow_repeats([10] * PARTITIONS)
        history.records += [replace(record, at=COMMITTED + 1) for record in history.records[9:20]]
        self.assertEqual(history.broken(), {Rule.REPEATED: 1})
        self.assertEqual(history.checker.repeats, 11)


class ExactlyOnce(unittest.TestCase):
    def after_a_fault(self, subscription=EXACTLY_ONCE[0]):
        history = History(subscription)
        history.checker.allow_repeats([0] * PARTITIONS)
        return history

    def test_no_fault_excuses_a_second_output_or_dead_letter(self):
        for subscription in BY_DELIVERY["exactly-once"]:
            for dead in (False, True):
                history = self.after_a_fault(subscription)
                history.records.append(history.records[history.first(dead)])
                self.assertEqual(history.broken(), {Rule.DUPLICATE: 1})

    def test_a_message_may_not_have_both(self):
        history = self.after_a_fault()
        letter = history.records[history.first(dead=True)]
        history.records.append(replace(letter, dead=False, headers=letter.headers[:1]))
        self.assertEqual(history.broken(), {Rule.DUPLICATE: 1, Rule.MISROUTED: 1})

    def test_an_aborted_read_shows_once_the_work_is_done_again(self):
        history = self.after_a_fault()
        history.records[20:20] = history.records[10:20]
        self.assertEqual(history.broken(), {Rule.DUPLICATE: 10})

    def test_offsets_that_commit_without_their_outputs_are_a_loss(self):
        history = self.after_a_fault()
        del history.records[10:20]
        self.assertEqual(history.broken(), {Rule.LOST: 10})

    def test_no_refusal_excuses_a_late_output(self):
        history = self.after_a_fault()
        history.checker.begin_refusal()
        history.checker.end_refusal()
        history.delay_behind(same_key=True)
        self.assertEqual(history.broken(), {Rule.DISORDER: 1})

    def test_what_the_log_holds_and_the_reader_did_not_get_was_aborted(self):
        history = self.after_a_fault()
        history.checker.records_in_log = SENT + 7
        history.checker.commits_in_log = len(history.commits) + 1
        self.assertEqual(history.broken(), {})
        self.assertEqual((history.checker.aborted_records, history.checker.aborted_commits), (7, 1))


class Commits(unittest.TestCase):
    def test_a_commit_may_not_come_before_an_output(self):
        for at, expected in [(COMMITTED, {}), (COMMITTED + 1, {Rule.EARLY_COMMIT: 1})]:
            history = History()
            history.change(SENT - 1, at=at)
            self.assertEqual(history.broken(), expected)

    def test_a_commit_may_not_pass_the_end(self):
        history = History()
        history.commits.append(Commit(0, SENT + 1, COMMITTED))
        self.assertEqual(history.broken(), {Rule.EARLY_COMMIT: 1, Rule.LAG: 1})

    def test_a_commit_may_stand_still_but_not_go_back(self):
        for step, expected in [(0, {}), (1, {Rule.BACKWARD_COMMIT: 1})]:
            history = History()
            history.commits.insert(1, Commit(0, SENT // 2 - step, COMMITTED))
            self.assertEqual(history.broken(), expected)

    def test_work_that_is_not_committed_is_lag(self):
        history = History()
        del history.commits[-1]
        self.assertEqual(history.broken(), {Rule.LAG: 1})


class Versions(unittest.TestCase):
    def after_a_deploy(self):
        """The nodes have settled on the new version, and the old one handles one more message."""
        history = History(DEPLOYED)
        history.checker.allow_version(NEW)
        history.checker.require_version(NEW)
        first, second = history.checker.send(0, 2)
        history.records += [history.record_of(first, NEW), history.record_of(second, OLD)]
        history.commits.append(Commit(0, SENT + 2, COMMITTED))
        return history

    def test_a_version_that_was_not_deployed_must_not_run(self):
        history = History(DEPLOYED)
        offset = history.first(dead=False)
        history.records[offset] = history.record_of(offset, NEW)
        self.assertEqual(history.broken(), {Rule.WRONG_VERSION: 1})

    def test_a_replaced_version_may_handle_only_what_was_sent_before(self):
        history = self.after_a_deploy()
        history.checker.require_version(NEW)
        self.assertEqual(history.broken(), {Rule.WRONG_VERSION: 1})
        self.assertEqual(history.checker.partitions_handled_by(NEW), [0])

    def test_a_rollback_or_a_rough_fault_lets_it_run_again(self):
        for allow in (lambda checker: checker.allow_version(OLD), Checker.allow_earlier_versions):
            history = self.after_a_deploy()
            allow(history.checker)
            self.assertEqual(history.broken(), {})

    def test_an_output_that_names_no_version_is_altered(self):
        history = History(DEPLOYED)
        offset = history.first(dead=False)
        history.change(offset, headers=history.records[offset].headers[:1])
        self.assertEqual(history.broken(), {Rule.ALTERED: 1})


class Retention(unittest.TestCase):
    def without(self, missing, deleted_below, reported):
        history = History()
        del history.records[missing.start : missing.stop]
        history.checker.delete(0, deleted_below)
        history.checker.report_gap(0, reported)
        return history

    def test_what_was_deleted_and_reported_is_excused(self):
        history = self.without(range(10, 20), deleted_below=20, reported=range(10, 20))
        self.assertEqual(history.broken(), {})
        self.assertEqual(history.checker.deleted, 10)

    def test_what_was_deleted_but_not_reported_is_lost(self):
        self.assertEqual(self.without(range(10, 20), 20, reported=range(11, 20)).broken(), {Rule.LOST: 1})

    def test_what_was_reported_but_not_deleted_is_lost(self):
        history = self.without(range(10, 21), deleted_below=20, reported=range(10, 21))
        self.assertEqual(history.broken(), {Rule.LOST: 1, Rule.FALSE_GAP: 1})
