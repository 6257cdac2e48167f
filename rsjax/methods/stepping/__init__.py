"""Blind searches, and searches that adapt a step around one point."""

__all__: list[str] = []
