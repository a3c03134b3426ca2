"""Metrics, calibration, confidence intervals and hypothesis tests: arrays in, numbers out."""
