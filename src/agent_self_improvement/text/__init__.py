"""Plain functions on text. They know nothing of the product, and do no I/O."""
