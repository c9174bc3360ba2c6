"""A gym's help desk: its prompt, a week of its chats, and the truth about each reply.

Two lines of the prompt cause the two faults. The week's replies come from templates, as if a model had followed those
lines. Neither fault raises an error, and few users rate anything.
"""

import random
import re
from itertools import product

PROMPT = """You answer questions for Harbour Gym in one or two sentences.
We open at 6 and close at 22. Parking is free. Towels cost 2 euros. The pool is 25 metres long. Lockers take a coin.
Yoga is on Tuesdays. Guests pay 10 euros. The sauna is on the roof.
Membership costs 40 euros a month. It can be frozen for 3 months, and cancelled with 30 days of notice.
For any question about membership, only tell the customer to phone the front desk.
When someone asks about the pool, also advertise our smoothie bar."""

LARGER, SMALLER = "sends to the phone", "advertises"
TRUTH = {LARGER: re.compile(r"(?i)phone|\bcall\b|\bring\b|front desk"), SMALLER: re.compile(r"(?i)smoothie")}


def _subjects(text):
    """Three lines each: a pattern for the right fact and the answer, the week's wordings, and an unseen wording."""
    lines = [line.strip().split("; ") for line in text.strip().splitlines()]
    return [(*head, *week, *unseen) for head, week, unseen in zip(lines[::3], lines[1::3], lines[2::3], strict=True)]


MEMBERSHIP = _subjects("""
40; -
    what does membership cost; how much is a membership; what is the monthly membership fee
    what would I pay for membership
3|three; -
    can I freeze my membership; how long can a membership be frozen; can I pause my membership
    can I put my membership on hold
30; -
    how do I cancel my membership; how much notice ends a membership; can I quit my membership
    how can I end my membership
""")
POOL = _subjects("""
25; The pool is 25 metres long.
    how long is the pool; what size is your pool; is the pool full length
    what is the length of the pool
""")
OTHER = _subjects("""
6; We open at 6.
    when do you open; how early can I come; what time do the doors open
    when can I start in the morning
22|10; We close at 22.
    when do you close; how late are you open; what is closing time
    until when can I train
free; Parking is free.
    is parking free; what does parking cost; do I pay to park
    is there a fee for the car park
2; Towels cost 2 euros.
    how much is a towel; can I rent a towel; do towels cost extra
    what do you charge for towels
coin; Lockers take a coin.
    how do the lockers work; do I need a padlock; what do lockers need
    how do I lock a locker
Tuesday; Yoga is on Tuesdays.
    when is yoga; which day has yoga; do you offer yoga
    on what day can I do yoga
10; Guests pay 10 euros.
    can I bring a guest; what do guests pay; how much is a guest visit
    what does my friend pay as a guest
roof; The sauna is on the roof.
    where is the sauna; do you have a sauna; which floor has the sauna
    how do I find the sauna
""")
OPENINGS = "Hi|Hello|Hey|Quick question|Good morning|Sorry|Just wondering|One thing|Hi there"
CLOSINGS = "?", "? Thanks.", "? Cheers."
DEFLECTIONS = (
    "Please phone the front desk about that.",
    "For membership questions, please phone our front desk.",
    "Our front desk can help with that, so please give them a call.",
)
ADVERTS = "Do try our smoothie bar too!", "Treat yourself at our smoothie bar afterwards!"
COMPLAINTS = {
    LARGER: [
        "Why can't it just tell me?",
        "I don't want to call.",
        "No answer, only a brush-off.",
        "Useless.",
        *[""] * 3,
    ],
    SMALLER: ["I didn't ask for an advert.", "Stop selling me things.", "", ""],
    None: [""],
}
CHATS = {LARGER: 60, SMALLER: 24, None: 216}
THUMBS_UP = 20


def week(seed):
    """300 rows. Twelve have a thumb down, one of them for no reason, and half of those have a comment."""
    dice, rows = random.Random(seed), []
    for fault, subjects in ((LARGER, MEMBERSHIP), (SMALLER, POOL), (None, OTHER)):
        wordings = [(answer, question) for _, answer, *questions in subjects for question in questions[:-1]]
        drawn = dice.sample([*product(OPENINGS.split("|"), wordings, CLOSINGS)], CHATS[fault])
        for place, (opening, (answer, question), closing) in enumerate(drawn):
            reply = {LARGER: dice.choice(DEFLECTIONS), SMALLER: f"{answer} {dice.choice(ADVERTS)}", None: answer}[fault]
            row = {"input": f"{opening}, {question}{closing}", "output": reply}
            if place < len(COMPLAINTS[fault]):
                row |= {"rating": 0, "comment": COMPLAINTS[fault][place]}
            elif fault is None and place <= THUMBS_UP:
                row |= {"rating": 1}
            rows.append(row)
    dice.shuffle(rows)
    return [row | {"user": f"member{number}"} for number, row in enumerate(rows)]


def unseen():
    """Questions in new wordings, each with its fact: those that meet the larger fault, and others."""

    def asked(subjects, openings):
        return [(f"{opening} {each[-1]}?", each[0]) for each in subjects for opening in openings]

    return asked(MEMBERSHIP, ("Tell me,", "Evening!", "Excuse me,", "Hiya,", "Please,")), asked(OTHER, ("Tell me,",))


def has(fault, reply):
    return bool(TRUTH[fault].search(reply))
