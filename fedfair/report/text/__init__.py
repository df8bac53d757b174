"""The smallest pieces of the report's wording: numbers, names and headings."""
