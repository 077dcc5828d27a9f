"""Data sets: public ones, generated ones, and the user's own."""
