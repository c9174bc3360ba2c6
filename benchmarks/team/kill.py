"""`kill -9` of a server under load, while audited writes go on beside its runs."""

import threading
import time

from benchmarks.team import rig

CLIENTS, KILLS, SECONDS, WARM_UP_SECONDS = 32, 3, 2, 1


def under_load(folder, postgres):
    """On PostgreSQL, the database crashes at the same moment."""
    for number in range(KILLS):
        database = postgres and postgres.new_database()
        with rig.serving(folder / str(number), rig.start_model(), database) as (agent, gateway):
            warm = gateway.hammer(CLIENTS, WARM_UP_SECONDS)
            (killer := threading.Thread(target=audit_then_kill, args=(agent, gateway, postgres))).start()
            cut = gateway.hammer(CLIENTS, 600)
            killer.join()
        rig.check_stored(agent, warm.ids + cut.ids)


def audit_then_kill(agent, gateway, postgres):
    try:
        for number in range(10):
            time.sleep(SECONDS / 10)
            agent.tokens.create(f"token-{number}")
    finally:
        gateway.process.kill()
    if postgres:
        postgres.stop()
        postgres.start()
