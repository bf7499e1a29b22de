"""The one grower behind every tree. It reaches a split criterion through ``criteria.interface``."""
