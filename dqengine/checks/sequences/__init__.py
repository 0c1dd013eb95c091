"""The work of the `sequence` rule."""
