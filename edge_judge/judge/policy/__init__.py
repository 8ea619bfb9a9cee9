"""What the operator decides: thresholds, rules, the fallback and shadow mode."""
