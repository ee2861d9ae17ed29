"""The checks of whether a workspace can be trusted and shared, and the page that shows their findings."""
