"""Predicts a job's time, memory and output, by rehearsing it on miniatures of its tables."""
