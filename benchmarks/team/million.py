"""What a run, a feedback and the status cost with 10,000 stored runs, and with a million."""

import statistics
import time
from collections import defaultdict

from sqlalchemy import create_engine, text

from agent_self_improvement import Agent
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.storage import tables
from benchmarks.team import rig
from tests.helpers.cli import Cli

SIZES, ORIGINALS, ROUNDS = (10_000, 1_000_000), 100, 200


def filled(folder, model_url, database, size):
    """Real runs, a tenth of them rated, are copied in the database with new ids, users and sessions."""
    agent = rig.make_agent(folder, model_url, database)
    for number in range(ORIGINALS):
        run = agent.run(f"Ticket {number}", user=f"u{number}", session=f"s{number}")
        if number % 10 == 0:
            agent.feedback(run.id, rating=1, user=run.user)
    each = size // ORIGINALS
    engine = create_engine((home := AgentFolder(folder)).database_url(home.read_settings()))
    copies = f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {each - 1})"
    with engine.begin() as connection:
        for table in (tables.runs, tables.run_events, tables.feedback):
            names = [column.name for column in table.columns if column.name != "sequence"]
            own = "id" if table is tables.runs else "run_id"
            renamed = {name: f"{name} || '-' || n" for name in ("id", "run_id", "user_id", "session")}
            renamed["body"] = f"replace(body, {own}, {own} || '-' || n)"
            values = ", ".join(renamed.get(name, name) for name in names)
            insert = f"INSERT INTO {table.name} ({', '.join(names)})"
            source = f"(SELECT * FROM {table.name} LIMIT {10 * ORIGINALS}) AS originals"
            connection.execute(text(f"{insert} {copies} SELECT {values} FROM copies CROSS JOIN {source}"))
        if database:
            connection.execute(text("ANALYZE"))  # As autovacuum would have done by now.
        assert connection.scalar(text("SELECT count(*) FROM agent_runs")) == size
    return Agent.open(folder)


def growth(folder, postgres):
    model_url, spent = rig.start_model(), defaultdict(lambda: defaultdict(list))
    agents = {size: filled(folder / str(size), model_url, postgres and postgres.new_database(), size) for size in SIZES}

    def timed(name, size, work, *arguments, **options):
        started = time.perf_counter()
        result = work(*arguments, **options)
        spent[name][size].append(1000 * (time.perf_counter() - started))
        return result

    for number in range(ROUNDS):
        for size, agent in agents.items():  # In turn, so that both meet the same noise.
            run = timed("A run", size, agent.run, "A new ticket", user=f"u{number}", session=f"s{number}")
            timed("A feedback", size, agent.feedback, run.id, rating=number % 2, user=run.user)
            if number % 5 == 0:
                timed("The status, in the process", size, getattr, agent, "status")
            if number % 20 == 0:
                timed("`asi status`", size, lambda folder: Cli(folder).start("status").communicate(), agent.folder)
    for name, times in spent.items():
        small, large = (statistics.median(times[size]) for size in SIZES)
        print(f"{name}: {small:.1f} ms, then {large:.1f} ms ({large / small:.2f} times)")
