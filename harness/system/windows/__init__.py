"""What only Windows needs, through its own API. Import these modules only there."""
