"""From a cell to its value: numbers, dates, times and labels, as people write them."""
