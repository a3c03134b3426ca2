"""Pure functions from saved outputs to scores, paired differences, verdicts and the decision."""
