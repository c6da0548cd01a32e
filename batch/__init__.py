"""Everything between the engine and the user: files, processes, jobs and output."""
