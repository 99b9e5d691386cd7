import unittest
from itertools import combinations

from faults import schedule
from faults.catalog import KINDS, VETERAN
from faults.inject import ACTIONS
from faults.messages import BY_DELIVERY
from faults.relay import Relay

SEEDS = range(20)


def faults_of(episodes):
    return [fault for episode in episodes for fault in episode.faults]


class Schedule(unittest.TestCase):
    def test_the_seed_decides(self):
        self.assertEqual(schedule.long(1, 200), schedule.long(1, 200))
        self.assertNotEqual(schedule.long(1, 200), schedule.long(2, 200))

    def test_every_kind_can_be_carried_out(self):
        self.assertCountEqual(ACTIONS, [kind.name for kind in KINDS])

    def test_a_short_run_has_every_kind_once(self):
        whole = [kind for kind in KINDS if not kind.part_of]
        for seed in SEEDS:
            self.assertCountEqual([fault.kind for fault in faults_of(schedule.short(seed))], whole)

    def test_a_short_run_has_the_slow_kinds_only_by_name(self):
        names = {kind.name for kind in schedule.select(["gentle", "rough", "killed-upload"], is_long=False)}
        self.assertLessEqual({"deploy", "rollback", "leader-kill-in-canary", "killed-upload"}, names)
        self.assertNotIn("costly-canary", names)

    def test_in_a_short_run_no_fault_excuses_the_rebalance_of_another(self):
        for seed in SEEDS:
            for episode in schedule.short(seed):
                self.assertEqual({fault.kind.keeps_groups for fault in episode.faults}, {episode.keeps_groups})

    def test_a_long_run_has_its_count_and_every_kind_alone(self):
        for seed in SEEDS:
            episodes = schedule.long(seed, 200)
            self.assertEqual(len(faults_of(episodes)), 200)
            self.assertEqual({each.faults[0].kind for each in episodes if len(each.faults) == 1}, set(KINDS))

    def test_in_a_short_run_no_fault_waits_for_another(self):
        for seed in SEEDS:
            for episode in schedule.short(seed):
                for one, other in combinations(episode.faults, 2):
                    self.assertFalse(one.claims & other.claims, episode)

    def test_a_fault_begins_once_those_that_share_its_claims_have_ended(self):
        for episode in schedule.long(1, 500):
            relay, striking, begun = Relay(episode.faults), [], []
            while relay.has_waiting:
                while (index := relay.begin()) is not None:
                    striking.append(index)
                    begun.append(index)
                for one, other in combinations(striking, 2):
                    self.assertFalse(episode.faults[one].claims & episode.faults[other].claims, episode)
                relay.end(striking.pop(0))
            self.assertCountEqual(begun, range(len(episode.faults)))

    def test_a_fault_that_opens_its_episode_is_the_first(self):
        episodes = schedule.long(1, 2000, each_alone=False)
        self.assertTrue(any(episode.faults[0].kind.opens_episode for episode in episodes))
        self.assertFalse(any(fault.kind.opens_episode for episode in episodes for fault in episode.faults[1:]))

    def test_gentle_episodes_come_first(self):
        for episodes in (schedule.short(1), schedule.long(1, 200)):
            gentle = [episode.gentle for episode in episodes]
            self.assertEqual(gentle, sorted(gentle, reverse=True))
            self.assertEqual(set(gentle), {True, False})

    def test_the_veteran_is_never_restarted(self):
        kinds = {fault.kind.name for fault in faults_of(schedule.long(1, 2000)) if fault.node == VETERAN}
        self.assertFalse(kinds & {"sigterm", "sigkill", "start-without-brokers", "join-and-leave"})
        self.assertFalse(kinds & {"disk-wiped", "disk-damaged"})

    def test_a_run_without_transactions_has_no_fault_that_waits_for_one(self):
        names = {kind.name for kind in schedule.select(["rough"], has_transactions=False)}
        self.assertIn("group-coordinator-move", names)
        self.assertNotIn("commit-reply-lost", names)

    def test_a_run_without_state_has_no_fault_that_strikes_it(self):
        left_out = set(KINDS) - set(schedule.select(["gentle", "rough"], has_state=False))
        self.assertEqual({kind.name for kind in left_out}, {"state-unwritable", "disk-wiped", "disk-damaged"})

    def test_no_fault_strikes_the_output_topic_of_a_webhook(self):
        faults = faults_of(schedule.long(1, 2000, KINDS, BY_DELIVERY["all"]))
        struck = {fault.kind.name for fault in faults if any(each.is_webhook for each in fault.subscriptions)}
        self.assertEqual(struck, {"pause", "dead-letter-denied", "dead-letter-missing", "retention"})

    def test_kinds_are_selected_by_name_or_stage(self):
        self.assertEqual([kind.name for kind in schedule.select(["sigkill", "secure"])], ["sigkill"])
        self.assertEqual(schedule.select(["gentle", "rough"]), list(KINDS))
