"""A finished run, told to a reader: the HTML report, its figures and the closing summary."""
