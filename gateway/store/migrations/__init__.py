"""Earlier stored formats, as today's documents. Each store's own `migrate.py` finds the old ones and removes them."""
