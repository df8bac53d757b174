"""How sure the audit's findings are."""
