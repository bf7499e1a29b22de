"""Nearest neighbours whose training rows stay on the workers."""

from hedgerow.distributed.neighbors import folder as folder  # it registers how shards are saved
