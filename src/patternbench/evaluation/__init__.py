"""Test-set evaluation: result records, confidence intervals, paired tests and robustness studies."""
