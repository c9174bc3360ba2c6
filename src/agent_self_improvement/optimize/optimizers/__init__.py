"""The built-in optimizers. They use only `contracts.optimizers.Search`, as a plugin would."""
