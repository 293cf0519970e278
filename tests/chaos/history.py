"""Every version of every object in the namespace, and the promises that must hold over all of them.

One etcd numbers all kinds' versions in one sequence, so "before" and "after" are exact.
"""

import base64
import hashlib
import itertools
import re
import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial

import yaml

from mcp_operator.api import names
from tests.support.conditions import condition
from tests.support.waiting import eventually
from tests.support.watching import Watch

FILE = "cordis.patch.yml"


def version(resource):
    return int(resource["metadata"]["resourceVersion"])


def text(config_map):
    return config_map["data"][FILE]


class History:
    def __init__(self, stack, kube):
        self.hand_edits = set()
        self._versions = []  # of (kind, object)
        self._kube, self._newest = kube, Counter()
        self._on_change = lambda: None
        kinds = ("ConfigMap", "Secret", "McpProfile", "McpServer")
        self._watches = {kind: stack.enter_context(Watch(kube, kind, partial(self._note, kind))) for kind in kinds}

    def _note(self, kind, resource, deleted):
        if not deleted:
            self._versions.append((kind, resource))
            self._newest[kind] = max(self._newest[kind], version(resource))
            self._on_change()

    @contextmanager
    def after_changes(self, count, act, timeout):
        """Calls `act` the moment that so many changes have been seen. The block lasts until then, or `timeout`."""
        seen, done = itertools.count(1), threading.Event()
        self._on_change = lambda: next(seen) == count and (act(), done.set())
        yield
        done.wait(timeout)
        self._on_change = lambda: None

    def record(self):
        """Everything up to now. Call it once the namespace has settled, so that no kind is ahead of another."""
        for kind in self._watches:
            newest = max(map(version, self._kube.list(kind)), default=0)
            eventually(lambda kind=kind, newest=newest: self._newest[kind] >= newest)
        assert not self._watches["ConfigMap"].gaps + self._watches["Secret"].gaps, "the history has a gap"
        return Record(list(self._versions), self.hand_edits)


class Record:
    def __init__(self, versions, hand_edits):
        self._versions, self._hand_edits = versions, hand_edits

    def of(self, kind, name=None):
        found = (each for its_kind, each in self._versions if its_kind == kind)
        return sorted((each for each in found if name in (None, each["metadata"]["name"])), key=version)

    def files(self, profile):
        return self.of("ConfigMap", names.files_config_map(profile))

    def edited(self, config_map):
        return text(config_map) in self._hand_edits

    def overwrites(self, profile):
        """(the edited version, the one that replaced it)"""
        pairs = itertools.pairwise(self.files(profile))
        return [(old, new) for old, new in pairs if self.edited(old) and not self.edited(new)]

    def rotations(self, profile):
        pairs = itertools.pairwise(self.of("Secret", names.env_secret(profile)))
        return [new for old, new in pairs if old["data"][names.TOKEN_VARIABLE] != new["data"][names.TOKEN_VARIABLE]]


def every_file_is_whole_and_repeats_nothing(record, profile):
    for written in {text(each) for each in record.files(profile) if not record.edited(each)}:
        rev = re.search(r"(?m)^# rev: (\w+)\n", written)
        assert rev, f"a file has no rev:\n{written}"
        assert hashlib.sha256(written.replace(rev[0], "").encode()).hexdigest() == rev[1], f"not whole:\n{written}"
        rows = [row for patch in yaml.load(written, yaml.BaseLoader) for row in patch["insert"]]
        for keys in ([row["id"] for row in rows], [row["config"]["serverName"] for row in rows]):
            assert len(set(keys)) == len(keys), f"an id or a name is repeated:\n{written}"


def no_hand_edit_is_gone_without_a_backup(record, profile):
    for old, new in record.overwrites(profile):
        saved = {
            base64.b64decode(value)
            for secret in record.of("Secret")
            if secret["metadata"]["name"].startswith(f"{profile}-mcp-backup-") and version(secret) < version(new)
            for value in secret["data"].values()
        }
        assert text(old).encode() in saved, f"version {version(new)} replaced an edit with no backup:\n{text(old)}"


def nothing_is_called_drift_that_was_not(record, profile):
    """Each time a profile turns Drifted, an edit has stood in its file since it last turned back."""
    files = record.files(profile)
    ends = [*map(version, files[1:]), float("inf")]
    edits = [(version(each), end) for each, end in zip(files, ends, strict=True) if record.edited(each)]
    statuses = itertools.groupby(
        record.of("McpProfile", profile), lambda each: condition(each, "Drifted").get("status")
    )
    cleared = 0
    for drifted, run in statuses:
        turned = next(run)
        if drifted == "True":
            justified = any(start < version(turned) and end > cleared for start, end in edits)
            assert justified, f"version {version(turned)} reports drift, and there was none: {turned['status']}"
        else:
            cleared = version(turned)


def a_heal_token_acts_once(record, profile):
    acts = [("overwrite", version(new)) for _, new in record.overwrites(profile)]
    acts += [("rotate-token", version(new)) for new in record.rotations(profile)]
    profiles, times = record.of("McpProfile", profile), Counter()
    for mode, at in acts:
        then = [each for each in profiles if version(each) < at][-1]
        asked = then["metadata"].get("annotations", {}).get(names.HEAL, "")
        assert asked.startswith(f"{mode}@"), f"version {at} is a {mode} that nobody asked for"
        assert then["status"].get("lastHandledHeal") != asked, f"{asked} acted at version {at}, after it was answered"
        times[asked] += 1
    assert set(times.values()) <= {1}, f"a token acted more than once: {times}"
    answered = {each.get("status", {}).get("lastHandledHeal", "") for each in profiles}
    idle = {each for each in answered if each.startswith("rotate-token@")} - times.keys()
    assert not idle, f"{idle} were answered without acting"


def two_leaders_never_write(writes):
    """Whoever writes anything is the one who last wrote the Lease."""
    holder = None
    for write in sorted(writes, key=lambda write: write.time):
        if write.resource != "leases":
            assert write.user == holder, f"{write} was made while {holder} held the Lease"
        elif write.code < 300:
            holder = write.user


PROMISES = (
    every_file_is_whole_and_repeats_nothing,
    no_hand_edit_is_gone_without_a_backup,
    nothing_is_called_drift_that_was_not,
    a_heal_token_acts_once,
)
