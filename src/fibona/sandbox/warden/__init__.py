"""The small process between the host and a guest: it confines the guest, caps it, and ends all that it started.

It runs on the host's Python with `-I -S` and imports this folder as the top-level package `warden`. Its start-up is
part of every run's, so it takes no `typing`, `pathlib`, `signal` or `re`, and nothing from the rest of Fibona.
"""

#: The descriptors that it inherits. The host's orders start with the plan; their end means that the host has died.
CHANNEL, ORDERS, REPORT, HOST = 3, 4, 5, 6

#: The one order after the plan.
KILL = b"k"
