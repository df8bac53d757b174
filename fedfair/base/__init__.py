"""Small utilities that every other package builds on: arrays, files, processes and text."""
