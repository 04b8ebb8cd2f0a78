"""pip can't read a pin with one equals sign."""
