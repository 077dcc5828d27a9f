"""Pattern vectors from a pretrained network."""

from patternbench.preprocessing.embed.step import Embed

__all__ = ["Embed"]
