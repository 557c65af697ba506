"""The one translation from a resource that declares an app to that app's settings. Pure."""
