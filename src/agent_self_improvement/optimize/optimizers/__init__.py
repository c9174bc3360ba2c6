"""The built-in optimizers. They use only `contracts.Search`, as a plugin would."""
