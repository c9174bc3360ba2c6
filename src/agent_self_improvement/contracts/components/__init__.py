"""The Protocols of the components that a profile or a plugin supplies, with the records that they exchange."""
