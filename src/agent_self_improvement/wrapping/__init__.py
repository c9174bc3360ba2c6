"""`@improvable`: the decorator on a user's own agent function, and the calls that their program makes to it."""
