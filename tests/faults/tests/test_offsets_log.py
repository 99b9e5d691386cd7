import struct
import unittest

from faults.checker import Commit
from faults.offsets_log import ConsumerGroup, MemberAssignment, MemberClient, decode

KEY = b"\0\1" + b"\0\5group" + b"\0\5topic" + struct.pack(">i", 4)
MEMBER = b"\0\5group" + b"\0\2id"


class OffsetsLog(unittest.TestCase):
    def test_both_formats_of_a_commit_are_read(self):
        for version, metadata, tags in [(3, b"\0\4note", b""), (4, b"\5note", b"\0"), (4, b"\1", b"\0")]:
            value = struct.pack(">hqi", version, 77, -1) + metadata + struct.pack(">q", 123456) + tags
            self.assertEqual(decode(KEY, value), ("group", Commit(partition=4, offset=77, at=123456)))

    def test_metadata_whose_length_takes_two_bytes_is_read(self) -> None:
        for size, length in [(126, b"\x7f"), (127, b"\x80\1"), (4096, b"\x81\x20")]:
            metadata = length + b"m" * size
            value = struct.pack(">hqi", 4, 77, -1) + metadata + struct.pack(">q", 123456) + b"\0"
            self.assertEqual(decode(KEY, value), ("group", Commit(partition=4, offset=77, at=123456)))

    def test_a_member_under_the_consumer_protocol_has_a_client_until_its_tombstone(self) -> None:
        key = b"\0\5" + MEMBER
        value = b"\0\0" + b"\0" + b"\5rack" + b"\7node-1" + b"\5host"
        self.assertEqual(decode(key, value), ("group", MemberClient("id", "node-1")))
        self.assertEqual(decode(key, None), ("group", MemberClient("id", None)))

    def test_an_assignment_counts_every_topic_but_not_what_is_being_revoked(self) -> None:
        key = b"\0\x08" + MEMBER
        tagged = bytes(16) + b"\3" + struct.pack(">2i", 0, 5) + b"\1\0\x09\3" + bytes(8)
        plain = bytes(16) + b"\2" + struct.pack(">i", 1) + b"\0"
        assigned = b"\3" + tagged + plain
        revoking = b"\2" + plain
        value = struct.pack(">hiib", 0, 7, 6, 1) + assigned + revoking + b"\0"
        self.assertEqual(decode(key, value), ("group", MemberAssignment("id", 3)))
        self.assertEqual(decode(key, None), ("group", MemberAssignment("id", 0)))

    def test_a_restarted_node_is_two_members_until_the_first_is_evicted(self) -> None:
        group = ConsumerGroup()
        group.apply(MemberClient("old", "a"))
        group.apply(MemberAssignment("old", 2))
        group.apply(MemberClient("new", "a"))
        self.assertEqual(group.members(), [("a", 0), ("a", 2)])
        group.apply(MemberClient("old", None))
        self.assertEqual(group.members(), [("a", 0)])

    def test_members_come_with_the_number_of_their_partitions(self):
        def member(client, assignment):
            names = b"\0\2id" + b"\xff\xff" + b"\0\1" + client + b"\0\4host"
            return names + bytes(8) + b"\0\0\0\1?" + struct.pack(">i", len(assignment)) + assignment

        two = b"\0\0" + b"\0\0\0\1" + b"\0\5topic" + struct.pack(">3i", 2, 0, 5) + bytes(4)
        head = b"\0\3" + b"\0\4type" + bytes(4) + b"\0\5range" + b"\0\2id" + bytes(8) + b"\0\0\0\2"
        value = head + member(b"b", two) + member(b"a", b"")
        self.assertEqual(decode(b"\0\2\0\5group", value), ("group", [("a", 0), ("b", 2)]))

    def test_other_records_and_tombstones_say_nothing(self):
        self.assertIsNone(decode(b"\0\3\0\5group", b"\0\0"))
        self.assertIsNone(decode(KEY, None))

    def test_an_unknown_format_is_not_passed_over(self):
        self.assertRaises(ValueError, decode, KEY, struct.pack(">hqi", 5, 77, -1) + bytes(10))
