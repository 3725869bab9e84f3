"""Whether a run folder is still as it was recorded. This finds accidents and edits. It is no signature."""
