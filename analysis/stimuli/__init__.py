"""What the grid's voltage is asked to do."""
