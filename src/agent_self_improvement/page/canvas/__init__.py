"""Workflows as the page draws and edits them."""
