"""A Django project with the settings that are hardest on the gate."""
