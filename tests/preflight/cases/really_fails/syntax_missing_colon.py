"""The script has a syntax error."""

x = 1
if x  # finds: error script-error
  pass
