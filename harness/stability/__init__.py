"""The stability studies as users ask for them: from files and names to findings."""

# Of the result.json that `modes` and `nyquist` write.
FORMAT_VERSION = 1
