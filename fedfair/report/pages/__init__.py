"""The HTML pages: the report with its explorer, a page for each party, and the model card."""
