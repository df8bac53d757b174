"""Reads and writes a run folder: its manifest, checkpoints, tables and models."""
