"""A velocity model and station terms from all events together, and double differences between them."""
