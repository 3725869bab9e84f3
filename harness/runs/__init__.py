"""From a sequence file to a run folder."""
