"""What a piece sees: the driver's state, as it was when the piece was submitted.

That state is a set of entries, each under a module's name. An entry is either the module's
settings (`settings`), or one of its variables (`variables`) that the pieces' code can reach
(`reach`). The driver keeps them up to date (`capture`), and a worker takes on those that differ
from its own before it runs the piece (`adoption`).
"""
