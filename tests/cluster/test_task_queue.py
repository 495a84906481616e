"""The master's queues under a fake clock, against three plain lists."""

import collections
import copy
import random

import pytest

from sampan.cluster._master.task_plan import TaskPlan
from sampan.cluster._master.task_queue import Limits, TaskQueue

LIMITS = Limits(task_seconds=40, lease_seconds=10, failures=2)


def make_queue(tasks):
    queue = TaskQueue(LIMITS)
    queue.progress.tasks = tasks
    return queue


def restarted(queue, now):
    stored = copy.deepcopy((queue.progress, list(queue.open.values())))
    return TaskQueue(queue.limits, *stored, now)


class PlainQueues:
    """The rules as the manual gives them, with every task in a list."""

    def __init__(self, tasks):
        self.tasks, self.pass_id = tasks, -1
        self.begin_pass()

    def begin_pass(self):
        self.pass_id += 1
        self.todo, self.pending, self.done, self.aside = set(range(self.tasks)), {}, [], []
        self.failures, self.tickets = collections.Counter(), {}

    def take(self, trainer, pass_id, now):
        if pass_id != self.pass_id:
            return None
        for task, held in self.pending.items():
            if held["trainer"] == trainer:
                held["renewed"] = now
                return task
        if not self.todo:
            return None
        self.todo.remove(task := min(self.todo))
        self.pending[task] = {"trainer": trainer, "handed": now, "renewed": now}
        return task

    def is_held(self, task, ticket):
        return task in self.pending and self.tickets[task] == ticket

    def finish(self, task, ticket):
        if self.tickets.get(task) == ticket and (task in self.todo or task in self.pending):
            self.todo.discard(task)
            self.pending.pop(task, None)
            self.done.append(task)
            self.roll()

    def fail(self, task):
        del self.pending[task]
        self.failures[task] += 1
        if self.failures[task] > LIMITS.failures:
            self.aside.append(task)
        else:
            self.todo.add(task)
        self.roll()

    def expire(self, now):
        for task, held in list(self.pending.items()):
            silent = now - held["renewed"] > LIMITS.lease_seconds
            if silent or now - held["handed"] > LIMITS.task_seconds:
                self.fail(task)

    def roll(self):
        if not self.todo and not self.pending:
            self.begin_pass()


@pytest.mark.parametrize("seed", range(25))
def test_random_requests_retries_and_restarts_follow_the_plain_rules(seed):
    rng = random.Random(seed)
    tasks = rng.randint(1, 12)
    queue, plain, now, handed, history = make_queue(tasks), PlainQueues(tasks), 0, [(0, -1)], []
    for _ in range(1500):
        task, ticket = rng.choice(handed[-5:] if rng.random() < 0.9 else handed)
        match rng.choices(range(6), [8, 4, 1, 4, 3, 0.5])[0]:
            case 0:
                trainer, pass_id = rng.choice("abcd"), plain.pass_id + rng.choice([-1, 0, 0, 0, 1])
                entry = queue.take(trainer, pass_id, now)
                assert (entry and entry.task) == plain.take(trainer, pass_id, now)
                if entry:
                    plain.tickets[entry.task] = entry.ticket
                    handed.append((entry.task, entry.ticket))
            case 1:
                queue.finish(task, ticket)
                plain.finish(task, ticket)
            case 2:
                queue.fail(task, ticket, "bad data")
                if plain.is_held(task, ticket):
                    plain.fail(task)
            case 3:
                queue.renew(task, ticket, now)
                if plain.is_held(task, ticket):
                    plain.pending[task]["renewed"] = now
            case 4:
                now += rng.randint(0, 8)
                while queue.expire_one(now):
                    pass
                plain.expire(now)
            case 5:
                queue = restarted(queue, now)
                for held in plain.pending.values():
                    held.update(handed=now, renewed=now)
        history += queue.events
        queue.events.clear()
        assert queue.progress.pass_id == plain.pass_id
        assert {task for task, entry in queue.open.items() if entry.pending} == set(plain.pending)
        assert len(queue.open) <= 4  # what must be stored grows with the trainers only

    assert plain.pass_id > 3
    assert [event["number"] for event in history] == list(range(len(history)))
    for pass_id in range(plain.pass_id):
        closing = [
            e for e in history if e["pass"] == pass_id and e["event"] in ("done", "discarded")
        ]
        assert sorted(event["task"] for event in closing) == list(range(tasks))


def test_a_renewed_task_still_times_out():
    queue = make_queue(1)
    entry = queue.take("a", 0, 0)
    for now in range(5, 45, 5):
        queue.renew(entry.task, entry.ticket, now)
        assert not queue.expire_one(now)
    assert queue.expire_one(41)
    assert queue.events[-1]["reason"] == "it timed out"


def test_one_trainer_saves_until_its_time_is_over():
    queue = make_queue(1)
    assert queue.elect_saver("a", 5, 0)
    assert queue.elect_saver("a", 5, 1)  # a retry
    assert not queue.elect_saver("b", 5, 5.5)
    assert not restarted(queue, 0).elect_saver("b", 5, 1)
    queue.forget_saver(6)
    assert restarted(queue, 0).elect_saver("b", 5, 0)


@pytest.mark.parametrize("seed", range(20))
def test_tasks_cover_every_chunk_once(seed):
    rng = random.Random(seed)
    shards = [[f"shard-{i}", rng.choice([0, 0, 1, 3, 25])] for i in range(8)] + [["last", 1]]
    plan = TaskPlan(shards, size := rng.randint(1, 12))
    tasks = [
        [(path, chunk) for path, first, stop in plan.spans(task) for chunk in range(first, stop)]
        for task in range(plan.tasks)
    ]
    every = [(path, chunk) for path, chunks in shards for chunk in range(chunks)]
    assert tasks == [every[at : at + size] for at in range(0, len(every), size)]
