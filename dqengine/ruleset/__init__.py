"""What a ruleset is, and how it is read."""
