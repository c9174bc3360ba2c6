"""Records that a feature keeps in the store. They stand below `storage`, which saves them."""
