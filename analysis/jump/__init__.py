"""The time domain: a jump of the source, and the response that is measured or predicted."""
