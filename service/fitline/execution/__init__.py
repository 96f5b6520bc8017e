"""Where work runs: on the event loop, in a thread or in a worker process, and the one choice among them."""
