"""What people may ask of an app. The commands and the dashboard both go through here."""
