"""Can this workspace be trusted and shared? The checks, and the page that shows them."""
