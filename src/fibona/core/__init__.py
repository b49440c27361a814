"""The self: the rules of a run. It knows no vendor, operating system or terminal."""
