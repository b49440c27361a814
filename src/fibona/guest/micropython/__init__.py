"""The MicroPython guest, small enough for a microcontroller. CPython never imports it.

MicroPython skips annotations, and has no `typing`, `{**a}`, `[*a]` or `raise ... from`.
"""
