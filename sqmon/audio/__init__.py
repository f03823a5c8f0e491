"""Audio files as users have them."""
