"""Argument parsing and printing. Commands import the library when they run, so that ``--help`` is quick."""
