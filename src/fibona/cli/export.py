"""`fibona export`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fibona.agent.archive import Archive
from fibona.cli.options import workspace_of
from fibona.cli.records import add_run
from fibona.errors import SetupError
from fibona.ui import export as formats
from fibona.ui.escapes import harmless
from fibona.ui.links import leads_out


def export_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--format", choices=formats.FORMATS, help="default: by the ending of --out, else md")
    parser.add_argument("--out", metavar="FILE", help="default: standard output")


def export(arguments: Namespace) -> int:
    out = None if arguments.out in (None, "-") else Path(arguments.out).expanduser()
    format = arguments.format or (formats.format_of(out) if out else "md")
    with Archive() as archive:
        run = archive.journal.find(arguments.run, workspace_of(arguments))
        data = formats.export(archive.journal.events(run), format).encode()
    if out is None:
        sys.stdout.buffer.write(data)
        return 0
    try:
        _save(out, data, Path(run.workspace))
    except OSError as error:
        raise SetupError(f"--out: cannot write {out}: {error.strerror}. Name a file in a folder that exists.") from None
    print(f"Wrote run {run.id} to {harmless(str(out))}.", file=sys.stderr)
    return 0


def _save(out: Path, data: bytes, workspace: Path) -> None:
    """Through a draft, so that a full disk leaves an earlier file whole."""
    if leads_out(out.parent, workspace):
        raise SetupError(f"--out: {out.parent} leads out of the workspace through a link. Name the folder itself.")
    # A cell may have left a link under a likely name, which is replaced rather than followed.
    planted = out.is_symlink() and out.parent.resolve().is_relative_to(workspace)
    if not planted and out.exists() and not out.is_file():
        out.write_bytes(data)  # Such as /dev/stdout.
        return
    out = out if planted else out.resolve()
    draft = out.with_name(f".export-{os.urandom(4).hex()}")
    try:
        with open(draft, "xb") as file:
            if not planted and out.exists():
                draft.chmod(out.stat().st_mode)
            file.write(data)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
