"""Predicts a job's time, memory and output from its inputs' headers and a calibration of the machine."""
