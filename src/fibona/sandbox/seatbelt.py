"""Seatbelt, on macOS. The profile's text is tested; it has not been run on a Mac."""

import os
import sys

from .access import Access
from .confined import Confined
from .policy import Policy, Process
from .process import Watched
from .warden.plan import Plan

PROGRAM = "/usr/bin/sandbox-exec"

BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger" "com.apple.system.notification_center" "com.apple.bsd.dirhelper"))
(allow file-read-metadata)
(allow file-read* (literal "/" "/dev/random" "/dev/urandom" "/dev/autofs_nowait"))
(allow file-read* file-write* file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
"""
NETWORK = """\
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-inbound network-bind (local ip))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd" "com.apple.trustd.agent" "com.apple.networkd" "com.apple.ocspd"))
"""
SOCKETS = "network-bind network-inbound network-outbound"


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def profile(access: Access, *, network: bool) -> str:
    """The last rule that matches decides, so outer folders come first."""
    lines = []
    # /System/Volumes/Data is the home folders' volume under another name.
    for path, mode in sorted((access.rules | {"/System/Volumes/Data": "hidden"}).items()):
        place = f"(subpath {_quote(path)})"
        lines.append(
            f"(deny file-read-data {place})" if mode == "hidden" else f"(allow file-read-data file-read* {place})"
        )
        lines.append(f"({'allow' if mode == 'write' else 'deny'} file-write* {SOCKETS} {place})")
    pinned = set()
    for path in access.reasons:
        # Renaming a folder would take what it holds out from under its rule.
        while access.mode(path := os.path.dirname(path)) == "write":
            pinned.add(f"(deny file-write-unlink (literal {_quote(path)}))")
    return BASE + "".join(f"{line}\n" for line in [*lines, *sorted(pinned)]) + (NETWORK if network else "")


class Seatbelt(Confined):
    name = "seatbelt"

    @classmethod
    def obstacle(cls, policy: Policy) -> str | None:
        if sys.platform != "darwin" or not os.path.exists(PROGRAM):
            return f"it needs macOS and its {PROGRAM}"
        import subprocess

        trial = BASE + NETWORK + '(allow file-read* (subpath "/"))'
        command = [PROGRAM, "-p", trial, "/usr/bin/true"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env={})
        return (
            f"it cannot start ({result.stderr.strip()}); run Fibona outside other sandboxes"
            if result.returncode
            else None
        )

    def _confine(self, plan: Plan, output: int, channel: int | None) -> Process:
        plan["argv"] = [PROGRAM, "-p", profile(self._access, network=self._policy.network), *plan["argv"]]
        return Watched(plan, output=output, channel=channel, environ=self._warden_environ())
