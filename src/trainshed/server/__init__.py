"""The server process: it opens its sockets, puts the layers together and serves them."""
