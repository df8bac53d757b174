"""What a page that is handed on may show, so that no small count follows from it."""
