"""The JSON that users see. The command line and the HTTP API both print these models.

A stored record may change freely. A view may only gain keys, since users' programs read it.
"""
