"""`bench peers`: comparisons with other libraries. compare.py runs them all."""
