"""The settings, validated."""
