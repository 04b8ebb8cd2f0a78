"""The console's pages and the actions on them."""
