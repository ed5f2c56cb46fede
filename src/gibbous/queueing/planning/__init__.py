"""Capacity questions: predictions from demands, with the uncertainty of the fit that gave them."""
