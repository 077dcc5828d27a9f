"""The HTTP service of ``patternbench serve``. It needs the extra ``serve``."""
