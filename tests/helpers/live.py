"""Traffic and ratings for an agent whose candidate says "new", and whose first version says "old"."""

from itertools import count

from agent_self_improvement._util.loop import wait_for

OLD, NEW = "Say old.\n", "Say new.\n"
_people = count()


def say(request):
    return "new" if "Say new" in request.messages[0].text else "old"


def start(agent, share=0.5, **options):
    return wait_for(agent.trials.start(agent.propose(backstory=NEW, **options).proposal_id, share))


def rate(agent, rating, user=None):
    run = agent.run("Hello", user=user)
    agent.feedback(run.id, rating=rating, user=user)
    return run


def stranger():
    return f"person-{next(_people)}"


def user_who_hears(agent, word):
    return next(user for user in (stranger() for _ in range(200)) if agent.run("Hello", user=user).output == word)


def prefer(agent, word):
    """Strangers praise that answer and damn the other, until the trial ends."""
    for _ in range(200):
        run = agent.run("Hello", user=(user := stranger()))
        agent.feedback(run.id, rating=float(run.output == word), user=user)
        if agent.trials.latest().status != "running":
            break
    return agent.trials.latest()
