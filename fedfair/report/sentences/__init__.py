"""Sentences that the answers, the card and the pages share."""
