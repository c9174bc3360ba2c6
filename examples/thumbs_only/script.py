"""Plays the agent, the rubric's author, the proposer and the judge. Each goes only by what its prompt holds."""

import json

WISH = "what to do"


def reply(request):
    brief, *_, asked = (message.text for message in request.messages)
    fields = request.output_schema["properties"] if request.output_schema else {}
    if "criteria" in fields:
        return json.dumps({"criteria": [f"tells the customer {WISH}" if WISH in asked else "is polite"]})
    if "edits" in fields:
        return json.dumps({"edits": [{"part": "backstory", "new": f"End by saying {WISH}."}] if WISH in asked else []})
    if "better" in fields:
        a, b = (WISH in brief and "Water" in json.loads(asked)[side]["reply"] for side in "ab")
        return json.dumps({"better": "same" if a == b else "a" if a else "b"})
    if "verdict" in fields:
        return json.dumps({"verdict": "pass" if "Water" in asked else "fail"})
    is_helpful = WISH in brief or any(plant in asked for plant in ("fern", "rose", "mint"))
    return "That is a common sign of stress." + " Water it less, and move it into the light." * is_helpful
