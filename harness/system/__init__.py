"""The operating system and the interpreter: processes, signals and the Windows API."""
