"""From picks and triggers to events, and keeping them."""
