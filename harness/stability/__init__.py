"""The stability studies as users ask for them: from files and names to findings."""
