"""Committing a change together with the callbacks of the application. Money moves only here."""
