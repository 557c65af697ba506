"""Git repositories, directories and OCI artifacts as trees of files, and chart repositories."""
