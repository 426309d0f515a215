import time


def in_time(check, *, seconds=90):
    """Gentle enough for a service that is paid for by the request."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.25)
    return result


def event_of(session, **fields):
    def matches(event):
        return all(getattr(event, name, None) == value for name, value in fields.items())

    return in_time(lambda: next(filter(matches, list(session.log())), None))
