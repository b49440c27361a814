"""The starter body: plain functions over the cell API, which the agent may read, replace or ignore."""

from fibona.kit.body import skills
from fibona.kit.files import edit, image
from fibona.kit.packages import install
from fibona.kit.shell import sh
from fibona.kit.view import clip, context, variables

__all__ = ["clip", "context", "edit", "image", "install", "sh", "skills", "variables"]
