"""One client and 32 on a PostgreSQL server that is 5 ms further away, with a model that answers at once."""

import psutil

from benchmarks.team import rig
from tests.helpers.slow_link import SlowLink

ADDED_SECONDS, CLIENTS, SECONDS, WARM_UP_SECONDS = 0.005, 32, 6, 2


def speed_up(folder, postgres):
    link = SlowLink(postgres.port, ADDED_SECONDS)
    with rig.serving(folder, rig.start_model(), link.leading_to(postgres.new_database())) as (agent, gateway):
        rounds = [gateway.hammer(CLIENTS, WARM_UP_SECONDS)]
        for clients in (1, CLIENTS):
            psutil.cpu_percent()
            rounds.append(one := gateway.hammer(clients, SECONDS))
            print(
                f"{clients} client(s): {one.rate:.1f} a second, {one.errors} errors. The server used "
                f"{one.cpu_seconds / one.seconds:.0%} of a core, and the machine was {psutil.cpu_percent():.0f}% busy."
            )
    print(f"That is {rounds[2].rate / rounds[1].rate:.1f} times one client's rate.")
    rig.check_stored(agent, [run_id for one in rounds for run_id in one.ids])
