"""The parts of the `Store`: one for each kind of thing that it holds, and the backend that they share."""
