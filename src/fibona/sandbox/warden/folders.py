"""Removing a folder that a guest has had its way with."""

import os


def remove(path: str, parent: int | None = None) -> None:
    """As much as can be. Follows no link, and gets into folders that were left read-only, as Go's cache is."""
    try:
        try:
            os.unlink(path, dir_fd=parent)
        except (IsADirectoryError, PermissionError):
            if not os.access(path, os.R_OK | os.W_OK | os.X_OK, dir_fd=parent):
                os.chmod(path, 0o700, dir_fd=parent, follow_symlinks=False)
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            try:
                for name in os.listdir(folder):
                    remove(name, folder)
            finally:
                os.close(folder)
            os.rmdir(path, dir_fd=parent)
    except (OSError, NotImplementedError, RecursionError):
        pass
