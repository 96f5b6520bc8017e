"""When a request that is safe to repeat is sent again."""

import random
import time

from fitline.errors import FitlineError

_PASSING = (429, 502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0


class Backoff:
    """Pauses that double, until `seconds` have passed since the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    def wait_after(self, error: FitlineError, retry_after: str = "") -> None:
        """Pause before the next try, or raise the error if it will not pass or the time is up.

        `retry_after` is the answer's header of that name.
        """
        self._deadline = self._deadline or time.monotonic() + self._seconds
        # At random, so that clients which failed together do not come back together.
        pause = self._pause * random.uniform(0.5, 1) + (float(retry_after) if retry_after.isdecimal() else 0)
        if error.status not in _PASSING or time.monotonic() + pause > self._deadline:
            raise error
        time.sleep(pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
