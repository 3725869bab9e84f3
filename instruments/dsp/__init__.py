"""The converter's DSP, over a serial line."""
