"""What the checkers can object to."""

import enum


class Rule(enum.Enum):
    LOST = "a message was lost"
    INVENTED = "a record was invented"
    ALTERED = "a record was altered"
    MISROUTED = "a message had the wrong outcome"
    DISORDER = "a message was overtaken"
    REPEATED = "a message was repeated without cause"
    DUPLICATE = "an exactly-once message has a second output or dead letter"
    EARLY_COMMIT = "a commit passed unfinished work"
    BACKWARD_COMMIT = "a commit went backwards"
    FALSE_GAP = "a gap was reported where nothing was deleted"
    WRONG_VERSION = "a message was handled by a version that must not run"
    LAG = "lag was left"
    WRONG_TOTAL = "a total does not follow from its key's last one"
    WRONG_TIME = "a call saw the wrong message time"
    BACKWARD_TIME = "message time went back within a key"
    LOST_TIMER = "a timer that is due has not fired"
    DUPLICATE_TIMER = "a timer fired again"
    INVENTED_TIMER = "a timer fired that was not set"
    LATE_TIMER = "a message overtook a timer that was due"
    EARLY_TIMER = "a timer fired before message time had reached it"
