"""The live bench's runtime: power-up, the stream, limits, dispatch and shutdown."""
