"""Follows the tags of images, and writes the new ones to Git."""
