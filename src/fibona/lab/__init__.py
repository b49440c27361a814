"""Many runs at once, and what can be learned from them. See docs/evolving.md.

tasks      a file of tasks
attempt    one task under one configuration, in a fresh workspace
checker    a task's check, out of the agent's reach
results    the file of results, which says what is finished
batch      many attempts under one budget; `cluster` runs them on Ray
scores     pass rates and paired comparisons; `inference` has the mathematics
evolve     rounds of `proposal` and comparison, kept in the `archive` and shown in a `report`
starter    the starter suite
harbor     the agent for Harbor
"""
