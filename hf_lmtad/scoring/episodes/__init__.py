"""Changes that last: from the results of a mover's days or trips to runs of them."""
