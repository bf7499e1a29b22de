"""The one grower behind every tree."""
