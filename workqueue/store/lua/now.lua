-- Returns only what every script does: now.
return {}
