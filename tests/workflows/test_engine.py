import asyncio
import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer

from agent_self_improvement.contracts.components.engine import RUNS, Consumer, WorkerSpec
from agent_self_improvement.contracts.errors import InputError, StoreError
from agent_self_improvement.contracts.settings import Schedule
from agent_self_improvement.workflows.engine import dbos_engine
from agent_self_improvement.workflows.engine.dbos_engine import DbosEngine
from tests.helpers import engine_worker
from tests.helpers.forked import Forked

pytestmark = pytest.mark.slow

EVERY_SECOND = "* * * * * *"


@pytest.fixture
def file(tmp_path):
    folder = tmp_path / "100% sure?"
    folder.mkdir()
    return folder / "queue.db"


@pytest.fixture
def url(file):
    return f"sqlite:///{quote(str(file))}"


def sql(file, statement):
    with closing(sqlite3.connect(file, timeout=30)) as connection, connection:
        return connection.execute(statement).fetchall()


def count(file, status):
    return sql(file, f"SELECT count(*) FROM workflow_status WHERE status = '{status}'")[0][0]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


class Local:
    """A worker in this process."""

    def __init__(self, url, name="local", concurrency=2, schedules=None, work=None, queue=RUNS):
        self.advanced, self.fired, self.loops = [], [], set()
        self._work = work
        consumers = {queue: Consumer(self._advance, concurrency)}
        spec = WorkerSpec(name, consumers, schedules or {}, self._fire, lambda worker: False)
        self.open = lambda: DbosEngine(url).open(spec)

    async def _advance(self, run_id):
        self.loops.add(asyncio.get_running_loop())
        self.advanced.append(run_id)
        if self._work:
            await self._work(run_id)

    async def _fire(self, name, moment):
        self.loops.add(asyncio.get_running_loop())
        self.fired.append((name, moment))


class Process:
    def __init__(self, folder, options):
        folder.mkdir()
        self._out, self._errors = folder / "out", folder / "errors"
        with self._out.open("w") as out, self._errors.open("w") as errors:
            self.process = Forked(engine_worker.__file__, json.dumps(options), stdout=out, stderr=errors)

    def said(self, kind):
        events = map(json.loads, self._out.read_text().split("\n")[:-1])
        return [value for event, value in events if event == kind]

    def begin(self):
        print(file=self.process.stdin, flush=True)

    def stop(self):
        self.process.stdin.close()
        return self.process.wait(30), self._errors.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


@pytest.fixture
def spawn(url, tmp_path):
    workers = []

    def start(**options):
        workers.append(Process(tmp_path / f"worker-{len(workers)}", {"url": url, **options}))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()


async def test_workers_that_start_together_honour_each_ticket_and_firing_once_and_quietly(spawn, file):
    runs = ["broken", *(f"run-{number}" for number in range(60))]
    one, two = workers = [spawn(tickets=runs, seconds=0.1, cron=EVERY_SECOND) for _ in range(2)]
    await until(lambda: one.said("ready") and two.said("ready"))
    for worker in workers:
        worker.begin()
    await until(lambda: len(one.said("advance") + two.said("advance")) >= len(runs) and not count(file, "PENDING"))
    await until(lambda: len(one.said("fire") + two.said("fire")) >= 3)

    assert [worker.stop() for worker in workers] == [(0, ""), (0, "")]
    assert sorted(one.said("advance") + two.said("advance")) == sorted(runs)
    assert one.said("advance") and two.said("advance")
    firings = one.said("fire") + two.said("fire")
    assert len(firings) == len(set(firings))
    assert one.said("ready") == [0], "no socket is open"
    assert sql(file, "PRAGMA journal_mode") == [("wal",)]
    assert not any(b"private words" in part.read_bytes() for part in file.parent.iterdir())


async def test_tickets_are_taken_over_only_after_their_worker_is_killed(spawn):
    runs = ["a", "b", "c", "d"]
    doomed = spawn(tickets=runs, seconds=600)
    doomed.begin()
    await until(lambda: len(doomed.said("advance")) == 4)
    heir = spawn(tickets=[*runs, "own"])
    heir.begin()
    await until(lambda: heir.said("advance"))
    await asyncio.sleep(0.4)
    assert heir.said("advance") == ["own"]

    doomed.kill()
    await until(lambda: len(heir.said("advance")) == 5)
    assert heir.stop() == (0, "")
    assert sorted(heir.said("advance")) == [*runs, "own"]


@pytest.mark.parametrize("stored_limit", [3, 10])
async def test_concurrency_is_bounded_even_if_another_worker_stores_a_higher_limit(url, file, stored_limit):
    running, peaks = set(), []

    async def work(run_id):
        running.add(run_id)
        peaks.append(len(running))
        await until(lambda: max(peaks) >= 3)
        await asyncio.sleep(0.05)
        running.remove(run_id)

    worker = Local(url, concurrency=3, work=work)
    async with worker.open() as queue:
        sql(file, f"UPDATE queues SET worker_concurrency = {stored_limit}")
        await queue.put(RUNS, {f"ticket-{number}": str(number) for number in range(12)})
        await until(lambda: count(file, "SUCCESS") == 12)
    assert max(peaks) == 3
    assert worker.loops == {asyncio.get_running_loop()}


@pytest.mark.parametrize("swallows_cancellation", [False, True])
async def test_a_stop_unwinds_advances_and_leaves_their_tickets_to_the_next_worker(url, swallows_cancellation):
    unwound = []

    async def hang(run_id):
        try:
            await asyncio.sleep(0 if run_id == "done" else 600)
        except asyncio.CancelledError:
            await asyncio.sleep(0.1)
            unwound.append(run_id)
            if not swallows_cancellation:
                raise

    first, second = Local(url, "first", work=hang), Local(url, "second")
    async with first.open() as queue:
        await queue.put(RUNS, {"done": "done"})
        await until(lambda: first.advanced)
        await queue.put(RUNS, {run_id: run_id for run_id in "abcde"})
        await until(lambda: len(first.advanced) == 3)
    assert len(unwound) == 2 and sorted(unwound) == sorted(first.advanced[1:])

    async with second.open():
        await until(lambda: len(second.advanced) >= 5)
    assert sorted(second.advanced) == list("abcde")


async def test_a_ticket_waits_for_a_worker_that_listens_to_its_queue(url):
    first, other, second = Local(url, work=hang_for_ever, queue="ours"), Local(url), Local(url, queue="ours")
    async with first.open() as queue:
        await queue.put("ours", {"ticket": "case"})
        await until(lambda: first.advanced)
    async with other.open() as queue:
        await queue.put(RUNS, {"another": "run"})
        await until(lambda: other.advanced)
        await asyncio.sleep(0.3)
    async with second.open():
        await until(lambda: second.advanced)
    assert (other.advanced, second.advanced) == (["run"], ["case"])


async def test_a_ticket_that_names_only_its_run_is_honoured(url):
    """Queues that were filled before an upgrade hold such tickets."""

    def enqueue():
        client = DBOSClient(system_database_url=url, serializer=DBOSPortableJSONSerializer(), application_name="asi")
        client.enqueue({"workflow_name": "advance", "queue_name": "runs", "app_version": "1"}, "run")
        client.destroy()

    worker = Local(url)
    async with worker.open():
        await asyncio.to_thread(enqueue)
        await until(lambda: worker.advanced)
    assert worker.advanced == ["run"]


async def test_an_advance_that_ends_just_before_the_stop_is_not_repeated(url, file):
    ended = asyncio.Event()

    async def work(run_id):
        ended.set()

    async with Local(url, work=work).open() as queue:
        await queue.put(RUNS, {"ticket": "run"})
        await ended.wait()
    assert count(file, "SUCCESS") == 1


@pytest.mark.parametrize(("engine_stops", "status"), [(True, "ENQUEUED"), (False, "SUCCESS")])
async def test_an_advance_cancelled_from_elsewhere_keeps_its_ticket_only_in_a_shutdown(url, file, engine_stops, status):
    cancelled = asyncio.Event()

    async def work(run_id):
        cancelled.set()
        raise asyncio.CancelledError

    async with Local(url, work=work).open() as queue:
        await queue.put(RUNS, {"ticket": "run"})
        await cancelled.wait()
        await asyncio.sleep(0.01)
        await until(lambda: engine_stops or count(file, "SUCCESS"))
    assert sql(file, "SELECT status FROM workflow_status") == [(status,)]


async def test_recent_tickets_are_put_again_without_the_database(url, file, monkeypatch):
    monkeypatch.setattr(dbos_engine, "TICKETS_REMEMBERED", 2)
    async with Local(url).open() as queue:
        for ticket in "abac":
            await queue.put(RUNS, {ticket: "run"})
        await until(lambda: count(file, "SUCCESS") == 3)
        sql(file, "DELETE FROM workflow_status")
        await queue.put(RUNS, dict.fromkeys("abc", "run"))
        assert sql(file, "SELECT workflow_uuid FROM workflow_status") == [("b",)]


async def test_only_old_finished_tickets_are_dropped(url, file):
    async with Local(url).open() as queue:
        await queue.put(RUNS, {"old": "run", "new": "run"})
        await until(lambda: count(file, "SUCCESS") == 2)
        long_ago = int((time.time() - timedelta(days=2).total_seconds()) * 1000)
        sql(file, f"UPDATE workflow_status SET completed_at = {long_ago} WHERE workflow_uuid = 'old'")
        await queue.recover()
    for table in ("workflow_status", "workflow_input"):
        assert sql(file, f"SELECT workflow_uuid FROM {table}") == [("new",)]


async def test_schedules_follow_the_settings_and_skip_what_was_missed(url, file):
    often = Schedule(cron=EVERY_SECOND, timezone="Asia/Tokyo", input="private words")
    daily = Schedule(cron="0 9 * * *", input="Report.")
    first = Local(url, concurrency=1, schedules={"kept": often, "gone": often, "edited": daily}, work=hang_for_ever)
    async with first.open() as queue:
        await queue.put(RUNS, {"ticket": "fills the only slot"})
        await until(lambda: {"kept", "gone"} <= {name for name, _ in first.fired})
    stopped = datetime.now(UTC)
    assert first.loops == {asyncio.get_running_loop()}
    await asyncio.sleep(2)

    reopened = datetime.now(UTC)
    weekly = Schedule(cron="30 8 * * mon", timezone="Europe/Paris", input="Report.")
    second = Local(url, schedules={"kept": often, "edited": weekly, "added": daily})
    async with second.open():
        await until(lambda: any(moment > reopened for _, moment in second.fired))
    assert "gone" not in {name for name, _ in second.fired}
    assert not [moment for _, moment in second.fired if stopped < moment < reopened]
    assert sql(file, "SELECT schedule_name, schedule, cron_timezone FROM workflow_schedules ORDER BY 1") == [
        ("added", "0 9 * * *", "UTC"),
        ("edited", "30 8 * * mon", "Europe/Paris"),
        ("kept", EVERY_SECOND, "Asia/Tokyo"),
    ]
    assert not any(b"private words" in part.read_bytes() for part in file.parent.iterdir())


async def hang_for_ever(run_id):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("cron", "timezone", "cause"),
    [
        ("daily", "UTC", "it has 1 field. Give five"),
        ("61 * * * *", "UTC", "out of range"),
        ("0 0 31 2 *", "UTC", "never comes"),
        ("0 9 * * *", "Mars/Olympus", "unknown time zone.*IANA"),
        ("0 9 * * *", "Europe", "unknown time zone"),
        ("0 9 * * *", "", "unknown time zone"),
    ],
)
async def test_a_wrong_schedule_is_refused_before_anything_starts(url, file, cron, timezone, cause):
    worker = Local(url, schedules={"digest": Schedule(cron=cron, timezone=timezone, input="Report.")})
    with pytest.raises(InputError, match=f"'digest'.*{cause}"):
        await worker.open().__aenter__()
    assert not file.exists()


async def test_a_damaged_file_is_a_store_error_and_deleting_it_is_the_cure(url, file):
    file.write_text("This is no database. " * 50)
    worker = Local(url)
    with pytest.raises(StoreError, match=r"queue\.db failed: file is not a database.*delete it"):
        await worker.open().__aenter__()
    file.unlink()
    async with worker.open() as queue:
        await queue.put(RUNS, {"ticket": "run"})
        await until(lambda: worker.advanced)
    assert worker.advanced == ["run"]


async def test_a_put_that_failed_can_be_repeated(url, file):
    worker = Local(url)
    async with worker.open() as queue:
        sql(file, "CREATE TRIGGER full BEFORE INSERT ON workflow_status BEGIN SELECT RAISE(ABORT, 'no room'); END")
        with pytest.raises(StoreError, match="no room"):
            await queue.put(RUNS, {"ticket": "run"})
        sql(file, "DROP TRIGGER full")
        await queue.put(RUNS, {"ticket": "run"})
        await until(lambda: worker.advanced)
    assert worker.advanced == ["run"]


async def test_a_second_engine_in_one_process_is_refused_and_the_first_goes_on(url):
    worker = Local(url)
    async with worker.open() as queue:
        with pytest.raises(InputError, match="already runs a worker"):
            await Local(url, "second").open().__aenter__()
        await queue.put(RUNS, {"ticket": "run"})
        await until(lambda: worker.advanced)
    assert worker.advanced == ["run"]
