"""The apps that other apps declare in Git, at any depth."""
