"""From runs on samples to the full run. It is all arithmetic."""
