"""The Python guest. It starts on the standard library alone, so that it can run in the user's own environment.

Every import here is on the path to the first request, so `typing` is imported for the type checker only.
"""
