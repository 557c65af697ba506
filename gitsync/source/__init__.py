"""Git repositories and directories, as trees of files."""
