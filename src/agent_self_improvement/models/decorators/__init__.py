"""Each concern around a model call, as one LlmClient wrapped round another. `router.py` puts them in order."""
