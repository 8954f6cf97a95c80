"""Bridges to other libraries. Each uses public names only, and is imported only when used."""
