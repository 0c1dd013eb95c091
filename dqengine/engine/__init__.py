"""Plans a ruleset against its sources, runs it, scores it and gates it."""
