"""Process-level support: background threads, subcommands, key ordering and terminal encoding."""
