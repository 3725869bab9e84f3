"""What a run stores: its folder, captures, journal and digests."""
