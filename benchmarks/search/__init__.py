"""How large the search of the gate's rules is, and how many planted mistakes it catches."""
