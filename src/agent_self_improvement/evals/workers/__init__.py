"""An evaluation that is shared out among workers."""
