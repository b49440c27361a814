"""The host's side of a guest: start, frames, output, deadlines, restart."""
