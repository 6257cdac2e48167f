"""Single-point searches made of a generator, an acceptance rule and a schedule."""

__all__: list[str] = []
