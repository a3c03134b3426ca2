"""Results files, each holding one model's outputs for one eval set, and the cache built on them."""
