"""The error that ends a learner's run."""


class DivergedError(ArithmeticError):
    """A learner's values are no longer numbers."""
