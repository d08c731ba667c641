"""Ctrl-C inside compiled code."""


class Signals:
    """Calling it runs Python's signal handlers, and raises what they raise.

    Compiled, it takes the GIL for a moment. Interpreted code runs the handlers anyway.
    """

    def __call__(self) -> None:
        pass


check_signals = Signals()
