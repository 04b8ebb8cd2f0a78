"""The console: pages rendered on the server, with a little JavaScript on top."""
