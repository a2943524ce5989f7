"""Reads a document that someone sent, as Markdown."""

from .process import read_document

__all__ = ["read_document"]
