"""WorkQueue alone, at sizes where costs that grow would show."""
