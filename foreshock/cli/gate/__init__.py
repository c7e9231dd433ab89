"""`foreshock gate`: the commands that watch, sweep and review the holds of a gate."""
