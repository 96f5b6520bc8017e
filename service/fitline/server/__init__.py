"""The app on a socket, as `fitline serve` runs it."""
