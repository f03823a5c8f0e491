"""One module per measure, and one table that names them."""
