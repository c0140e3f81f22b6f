"""The error that every part raises for bad input."""


class Refusal(ValueError):
    """The error for bad input. `cause` says what is wrong, and `hint` says what to do."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause}\nhint: {self.hint}" if self.hint else self.cause


class WrongKind(Refusal, TypeError):
    """A refusal of a value's type, which Python's own functions would raise as a `TypeError`."""
