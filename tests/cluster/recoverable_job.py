"""A fault-tolerant job of real processes, with the test as its cluster manager."""

import json
import re
import sys
from pathlib import Path

from cluster_processes import SAMPAN, wait_until
from etcd_cluster import assert_each_task_done_once, events, read_key

from sampan._formats import shards
from sampan.reader import _sample_codec

TASKS, TASK_RECORDS = 10, 4
RECORDS = TASKS * TASK_RECORDS
TRAINER = Path(__file__).with_name("recoverable_trainer.py")


def write_shards(folder):
    """Write ten shards of one chunk each, of the numbers below RECORDS. Return their glob."""
    folder.mkdir()
    for task in range(TASKS):
        numbers = range(TASK_RECORDS * task, TASK_RECORDS * (task + 1))
        shards.write(f"{folder}/n-{task:05}", map(_sample_codec.encode, numbers))
    return f"{folder}/n-*"


class Job:
    """Members have names such as "server 0". `prefix` goes before a member's command."""

    def __init__(self, processes, endpoints, ttl=3):
        self.processes, self.endpoints, self.ttl = processes, endpoints, ttl
        self.members, self._commands = {}, {}
        self.replaced = []  # the output of each member that ended by itself
        write_shards(processes.folder / "data")

    def add_master(self, name="master", *flags, prefix=()):
        fixed = ["--port=0", f"--endpoints={self.endpoints}", f"--ttl={self.ttl}"]
        tasks = ["--chunk-per-task=1", "--task-timeout-max=1000"]
        return self._add(name, *prefix, *SAMPAN, "master", *fixed, *tasks, *flags)

    def add_server(self, name="server", *flags, prefix=()):
        fixed = ["--port=0", f"--etcd-endpoint={self.endpoints}", f"--etcd-ttl={self.ttl}"]
        saved = ["--checkpoint-path=checkpoints"]
        return self._add(name, *prefix, *SAMPAN, "pserver", *fixed, *saved, *flags)

    def add_trainer(self, name, *flags, prefix=()):
        return self._add(name, *prefix, sys.executable, TRAINER, self.endpoints, *flags)

    def restart(self, name):
        """Kill a member, if it is alive, and start it again."""
        self.members[name].kill()
        self.members[name].wait()
        return self._add(name, *self._commands[name])

    def wait_until(self, condition, what):
        """Meanwhile replace masters and servers that lost their lease; nothing else may fail."""

        def holds():
            for name, member in list(self.members.items()):
                if member.poll():
                    output = member.output()
                    lapsed = re.search(r"^sampan \w+: .*(lease|no longer holds)", output, re.M)
                    assert lapsed, f"{name} failed:\n{output}"
                    self.replaced.append(output)
                    self.restart(name)
            return condition()

        return wait_until(holds, lambda: f"{what}\n{self._last_words()}")

    def wait_for_progress(self, writes):
        """Wait until the master has stored so many more changes."""
        start = self.wait_until(self._writes, "the master's state")
        self.wait_until(lambda: self._writes() >= start + writes, "the job to go on")

    def finish(self, passes=None):
        """Let the trainers end, and check the history and what they were given."""
        if passes is None:
            (self.processes.folder / "stop").touch()
        trainers = [member for name, member in self.members.items() if name.startswith("trainer")]
        self.wait_until(lambda: all(t.poll() == 0 for t in trainers), "the trainers to finish")
        passes = passes or len(events(self.endpoints, "pass_end"))
        assert_each_task_done_once(self.endpoints, TASKS, passes)
        notes = self.processes.folder.glob("samples-*")
        given = {line for file in notes for line in file.read_text().splitlines()}
        assert given == {f"{p} {number}" for p in range(passes) for number in range(RECORDS)}
        return [float(re.search(r"final cost (\S+)", t.output())[1]) for t in trainers]

    def _add(self, name, *command):
        self._commands[name] = command
        self.members[name] = self.processes.start(*command)
        return self.members[name]

    def _writes(self):
        state = read_key(self.endpoints, "/master/state", 2)
        return json.loads(state)["writes"] if state else 0

    def _last_words(self):
        return "\n".join(f"--- {name}\n{m.output()[-1500:]}" for name, m in self.members.items())
