"""What goes out with a model: its card, and its backbone for other libraries."""
