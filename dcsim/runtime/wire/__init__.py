"""How messages travel: their bytes, the sockets, the keys and the conversation."""
