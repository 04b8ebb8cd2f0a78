"""Does the user's side of the work: finds the server, calls it, and points programs at it."""
