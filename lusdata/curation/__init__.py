"""Finding duplicate recordings, and splitting patients so that nobody lies on two sides."""
