"""Model providers, and the decorators that every call passes through."""
