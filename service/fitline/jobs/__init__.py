"""Work that leaves the server process: a pool of children, and the runner of queued fits."""
