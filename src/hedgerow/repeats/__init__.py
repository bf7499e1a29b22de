"""Rows that repeat: counting them, telling copies from chance, and recognising training rows."""
