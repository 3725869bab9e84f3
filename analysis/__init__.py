"""Mathematics on arrays: no files, plots or sockets."""
