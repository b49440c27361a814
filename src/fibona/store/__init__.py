"""What lasts: the journal, checkpoints of the workspace, and bodies."""
